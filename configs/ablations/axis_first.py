# Head points with our settings: an axis branch, sizes relative to the ship, and many cells per hull. No refiner.
_base_ = "dense.py"

model = dict(
    bbox_head=dict(coding="axis_first"),
    test_cfg=dict(snap_limit=(0.15, 0.2), hull_votes=(-0.2, -0.1, 0, 0.1, 0.2)),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.3))))
