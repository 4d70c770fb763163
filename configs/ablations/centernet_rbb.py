# The paper's baseline: an angle branch, a round Gaussian and one supervised cell per ship.
_base_ = "dense.py"

model = dict(
    bbox_head=dict(coding="angle", loss_weights=None),
    train_cfg=dict(assigner=dict(rotated=False, sigma_ratios=None, dense_ratios=None)),
)
# Every rung of the paper's ladder sees as many crops as its last and slowest, `oim.py`.
train_dataloader = dict(sampler=dict(crops_per_epoch=5120))
train_cfg = dict(max_epochs=30, val_interval=3)  # head points are slow to learn, so half as long again as the others
