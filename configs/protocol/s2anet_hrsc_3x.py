_base_ = "_base_/hrsc.py"

from chpdet_plugin.engine.baselines import stock_model

model = stock_model("s2anet/s2anet-le135_r50_fpn_1x_dota.py", num_classes=1)
model["backbone"]["model_name"] = "resnet50.tv_in1k"  # torchvision's weights, for which MMRotate's rates were chosen
