train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=320, val_interval=20)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="Adam", lr=5e-4))
param_scheduler = [dict(type="MultiStepLR", milestones=[270, 300], gamma=0.1)]
auto_scale_lr = dict(enable=False, base_batch_size=28)
