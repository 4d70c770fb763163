# MMRotate's own 3x schedule: 36 epochs of SGD in batches of 2.
_base_ = "../../baselines/_base_/runtime.py"

from chpdet_plugin.engine.baselines import stock_config

stock = stock_config("_base_/schedules/schedule_3x.py")
train_cfg = dict(stock["train_cfg"], val_interval=6)
optim_wrapper, param_scheduler = stock["optim_wrapper"], stock["param_scheduler"]
del stock
