# The recipe of the bundled model: chpdet_nano_hrsc.py, for longer.
_base_ = "chpdet_nano_hrsc.py"

train_dataloader = dict(batch_size=16)
optim_wrapper = dict(optimizer=dict(lr=5e-3, weight_decay=0.05))
train_cfg = dict(max_epochs=40, val_interval=10)
default_hooks = dict(checkpoint=dict(max_keep_ckpts=14))  # epochs 27 and 40 are averaged
