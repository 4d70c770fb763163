# The centre Gaussian stretched along the hull.
_base_ = "head_points.py"

model = dict(train_cfg=dict(assigner=dict(rotated=True)))
