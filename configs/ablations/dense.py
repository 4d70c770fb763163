# Beyond the paper: boxes regressed from many cells, without the refiner.
_base_ = "nano.py"

model = dict(roi_head=None)
train_dataloader = dict(sampler=dict(crops_per_epoch=6080))
