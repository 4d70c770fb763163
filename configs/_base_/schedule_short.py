# The rate falls to nothing over however many epochs `train_cfg` asks for.
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="MuonAdamW", lr=6e-3, weight_decay=0.02),
    clip_grad=dict(max_norm=20),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=40),
    dict(type="LinearLR", start_factor=1.0, end_factor=0.01, by_epoch=False),
]
