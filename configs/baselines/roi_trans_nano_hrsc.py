_base_ = "_base_/nano_hrsc.py"

from chpdet_plugin.engine.baselines import narrowed, stock_model

model = narrowed(
    stock_model("roi_trans/roi-trans-le90_r50_fpn_1x_dota.py", num_classes=1, fc_out_channels=256),
    "{{fileDirname}}/../_base_/nano.py",
)
# The stock counts are for 1024 px images, with twelve times the area.
model["train_cfg"]["rpn_proposal"].update(nms_pre=300, max_per_img=200)
model["test_cfg"]["rpn"].update(nms_pre=600, max_per_img=400)
model["train_cfg"]["rcnn"][0]["sampler"]["num"] = model["train_cfg"]["rcnn"][1]["sampler"]["num"] = 48
