# A CHPDet small enough to learn on a CPU: boxes are regressed from many cells, then refined along the hull.
_base_ = "detector.py"

model = dict(
    backbone=dict(
        type="TimmBackbone",
        model_name="mobilenetv3_large_100.ra_in1k",
        frozen=["conv_stem", "bn1", "blocks.0", "blocks.1"],
        dropped=["blocks.6"],
        context_px=576,
    ),
    neck=[dict(type="TopDownNeck", in_channels=[24, 40, 112, 160], channels=[32, 64, 96, 128])],
    bbox_head=dict(
        type="CHPDetHead",
        num_classes=1,
        in_channels=32,
        feat_channels=96,
        heatmap_channels=16,
        heatmap_bias=-4.6,
        coding="dense",
        loss_weights=dict(head_heatmap=0.5),
    ),
    roi_head=dict(type="HullRefiner", bow_temperature=1.0),
    train_cfg=dict(assigner=dict(type="RotatedGaussianAssigner", sigma_ratios=(0.09, 0.2), dense_ratios=(0.15, 0.22))),
    test_cfg=dict(max_per_img=1000, score_thr=0.03),
)
