_base_ = ["runtime.py", "schedule.py", "../../_base_/hrsc_nano.py"]

from chpdet_plugin.engine.baselines import drop_headings

train_dataloader = dict(num_workers=4)
drop_headings(_base_.train_dataloader.dataset.pipeline)
