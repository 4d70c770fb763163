# The paper's model: DLA-34 with its upsampling path, the OIM and six branches.
_base_ = "detector.py"

model = dict(
    backbone=dict(type="TimmBackbone", model_name="dla34.in1k"),
    neck=[
        dict(type="DLAUpNeck", in_channels=[64, 128, 256, 512], deform=True),
        dict(type="OIMNeck", in_channels=64, out_channels=64),
    ],
    bbox_head=dict(type="CHPDetHead", num_classes=1, in_channels=64, feat_channels=256, coding="head_point"),
    train_cfg=dict(assigner=dict(type="RotatedGaussianAssigner")),
    test_cfg=dict(max_per_img=100, score_thr=0.05, head_thr=0.1, snap_limit=(0.3, 0.5)),
)
