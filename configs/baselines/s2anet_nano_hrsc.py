_base_ = "_base_/nano_hrsc.py"

from chpdet_plugin.engine.baselines import narrowed, stock_model

model = narrowed(
    stock_model("s2anet/s2anet-le135_r50_fpn_1x_dota.py", num_classes=1), "{{fileDirname}}/../_base_/nano.py"
)
