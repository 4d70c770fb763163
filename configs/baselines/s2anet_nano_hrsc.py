_base_ = "_base_/nano_hrsc.py"

from chpdet_plugin.engine.baselines import narrowed, stock_model

model = narrowed(
    stock_model(
        "s2anet/s2anet-le135_r50_fpn_1x_dota.py",
        num_classes=1,
        strides=[8, 16, 32],
        scales=[2],  # the stock anchors, of 4 strides, are too large for a fifth of the shrunken ships
        stacked_convs=1,
        nms_pre=300,
    ),
    "{{fileDirname}}/../ablations/_base_/network.py",
    width=48,
)
model["neck"].update(num_outs=3, add_extra_convs="on_output", norm_cfg=dict(type="BN"))
model["bbox_head_init"].update(norm_cfg=dict(type="GN", num_groups=8))
model["bbox_head_refine"][0].update(
    type="NarrowS2ARefineHead", rotating_filters=16, norm_cfg=dict(type="GN", num_groups=8)
)
model["bbox_head_refine"][0]["frm_cfg"]["type"] = "LookupAlignConv"
# The angle is coded in half turns, where the few degrees that spoil a slender box would hardly count.
model["bbox_head_refine"][0]["bbox_coder"]["target_stds"] = (1, 1, 1, 1, 0.25)
# A square anchor overlaps a slender hull by about 0.2 at best, so the stock 0.5 leaves each ship a single anchor.
model["train_cfg"]["init"]["assigner"].update(pos_iou_thr=0.15, neg_iou_thr=0.12)
model["train_cfg"]["refine"][0]["assigner"].update(pos_iou_thr=0.4, neg_iou_thr=0.3)

train_dataloader = dict(sampler=dict(crops_per_epoch=4160))
optim_wrapper = dict(optimizer=dict(lr=1.2e-2))
