_base_ = "_base_/ucas_aod.py"

from chpdet_plugin.engine.baselines import stock_model

model = stock_model("s2anet/s2anet-le135_r50_fpn_1x_dota.py", num_classes=2)
