_base_ = ["_base_/runtime.py", "_base_/hrsc_nano.py", "_base_/nano.py", "_base_/schedule_short.py"]

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=8, val_interval=8)
