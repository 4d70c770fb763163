# CHPDet's crops and tiles, as MMRotate has no config for FGSD2021.
_base_ = ["../../_base_/fgsd.py", "schedule_3x.py"]

from chpdet_plugin.engine.baselines import drop_headings

drop_headings(_base_.train_dataloader.dataset.pipeline)
train_dataloader = dict(batch_size=2)
auto_scale_lr = dict(base_batch_size=2)
