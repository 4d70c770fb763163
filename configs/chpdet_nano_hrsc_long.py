# chpdet_nano_hrsc.py, for as long as `bundled:hrsc` was trained, and ending with the mean of its last steps.
_base_ = "chpdet_nano_hrsc.py"

train_dataloader = dict(batch_size=16)
auto_scale_lr = dict(base_batch_size=16)
optim_wrapper = dict(optimizer=dict(lr=5e-3, weight_decay=0.05))
train_cfg = dict(max_epochs=40, val_interval=10)
custom_hooks = [dict(type="EMAHook", momentum=0.02, interval=4, update_buffers=True)]
