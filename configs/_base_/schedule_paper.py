train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=320, val_interval=20)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="Adam", lr=5e-4))
param_scheduler = [dict(type="SharesStepLR", shares=[270 / 320, 300 / 320], gamma=0.1)]
