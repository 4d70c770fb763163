# As many crops as CHPDet sees. Its rate, and MMRotate's SGD, both risk divergence with fixed batch statistics.
_base_ = "../../_base_/schedule_paper.py"

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-4, weight_decay=0.05), clip_grad=dict(max_norm=35))
param_scheduler = [dict(type="LinearLR", start_factor=0.01, by_epoch=False, end=500), *_base_.param_scheduler]
