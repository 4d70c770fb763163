# For a CPU: the backbone, crops and training time of the ablations.
_base_ = ["runtime.py", "../../ablations/_base_/budget.py"]

from chpdet_plugin.engine.baselines import drop_headings

drop_headings(_base_.train_dataloader.dataset.pipeline)
