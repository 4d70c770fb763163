# The same short run for every rung and nano-sized baseline: 3,600 crops.
_base_ = ["../../_base_/hrsc_nano.py", "../../_base_/schedule_short.py"]

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=3, val_interval=3)
