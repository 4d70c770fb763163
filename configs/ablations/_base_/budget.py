# The data and schedule of the measured comparison: HRSC2016 at a fifth of its size, so that a CPU can learn it.
_base_ = ["../../_base_/hrsc_nano.py", "../../_base_/schedule_short.py"]

scene = dict(scale=0.2, score_thr=0.3)
_base_.train_dataloader.dataset.pipeline[1].update(size_px=128, scale=0.2, zoom=(0.8, 1.25))
_base_.train_dataloader.dataset.pipeline[2] = dict(type="SensorJitter", strength=0.25)
# Models differ in their cost per crop. Each sets `crops_per_epoch` so that its epoch takes as long as the others'.
train_dataloader = dict(batch_size=16)
auto_scale_lr = dict(base_batch_size=16)
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=20, val_interval=2)
