_base_ = "_base_/fgsd.py"

from chpdet_plugin.engine.baselines import stock_model

model = stock_model("roi_trans/roi-trans-le90_r50_fpn_1x_dota.py", num_classes=20)
model["backbone"]["model_name"] = "resnet50.tv_in1k"  # torchvision's weights, for which MMRotate's rates were chosen
optim_wrapper = dict(optimizer=dict(lr=0.005))  # as in MMRotate's config
