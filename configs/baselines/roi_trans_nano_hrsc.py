_base_ = "_base_/nano_hrsc.py"

from chpdet_plugin.engine.baselines import narrowed, stock_model

model = narrowed(
    stock_model(
        "roi_trans/roi-trans-le90_r50_fpn_1x_dota.py",
        num_classes=1,
        fc_out_channels=128,
        strides=[4, 8, 16],
        featmap_strides=[4, 8, 16],
        scales=[6],
        sampling_ratio=2,
    ),
    "{{fileDirname}}/../ablations/_base_/network.py",
    width=32,
)
model["neck"]["num_outs"] = 3
# The stock sizes and counts are for 1024 px images.
for extractor, stage in zip(model["roi_head"]["bbox_roi_extractor"], model["train_cfg"]["rcnn"], strict=True):
    extractor["finest_scale"], stage["sampler"]["num"] = 28, 32
model["train_cfg"]["rpn_proposal"].update(nms_pre=150, max_per_img=100)
model["test_cfg"]["rpn"].update(nms_pre=300, max_per_img=150)
model["train_cfg"]["rpn"]["allowed_border"] = -1  # on so small a crop, nearly every large anchor crosses the edge
del extractor, stage

train_dataloader = dict(sampler=dict(crops_per_epoch=2720))
optim_wrapper = dict(optimizer=dict(lr=6e-3))
