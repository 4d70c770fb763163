# Beyond the paper: dense regression and the hull refiner.
_base_ = ["../_base_/runtime.py", "_base_/network.py", "_base_/budget.py"]

train_dataloader = dict(sampler=dict(crops_per_epoch=3840))
optim_wrapper = dict(optimizer=dict(lr=1e-2))
