# The paper's whole method on synthetic harbours, from random weights: head points, the rotated Gaussian, the OIM and
# the length prior, with its targets and losses. Only the network's size and the optimiser are the demo's.
_base_ = "chpdet_demo.py"

model = dict(
    neck=[*_base_.model.neck, dict(type="OIMNeck", in_channels=16, out_channels=16)],
    bbox_head=dict(coding="head_point", heatmap_bias=-2.19, loss_weights=None),
    roi_head=None,
    train_cfg=dict(assigner=dict(sigma_ratios=None, dense_ratios=None)),
    test_cfg=dict(max_per_img=100, score_thr=0.05),
)
scene = dict(nms_iou=0.15)
train_cfg = dict(max_epochs=10, val_interval=5)
