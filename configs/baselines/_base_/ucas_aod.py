_base_ = ["runtime.py", "schedule.py", "../../_base_/ucas_aod.py"]

from chpdet_plugin.engine.baselines import drop_headings

drop_headings(_base_.train_dataloader.dataset.pipeline)
