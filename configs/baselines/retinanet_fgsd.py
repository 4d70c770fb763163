_base_ = "_base_/fgsd.py"

from chpdet_plugin.engine.baselines import stock_model

model = stock_model("rotated_retinanet/rotated-retinanet-rbox-le90_r50_fpn_1x_dota.py", num_classes=20)
