# Nano without its coarsest stage, as the images are half the size. Every compared model has this backbone.
_base_ = "../../_base_/nano.py"

model = dict(
    backbone=dict(out_indices=(1, 2, 3), dropped=["blocks.5", "blocks.6"], context_px=320),
    neck=[dict(type="TopDownNeck", in_channels=[24, 40, 112], channels=[32, 64, 96])],
)
