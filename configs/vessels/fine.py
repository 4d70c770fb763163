# The bundled model's fine network: a light one, for vessels under about 110 px, which it sees at their own size.
_base_ = ["_base_/recipe.py", "../_base_/nano.py"]

from chpdet_plugin.datasets.mixing import mixed_crops

channels = [24, 48, 80, 128]
model = dict(
    backbone=dict(_delete_=True, type="PlainBackbone", channels=channels, depths=[0, 1, 2, 1]),
    neck=[dict(type="TopDownNeck", in_channels=channels, channels=[24, 48, 64, 96])],
    bbox_head=dict(in_channels=24, feat_channels=64, head_heatmap=False),
    roi_head=dict(channels=48, grid=(12, 6), passes=0, num_peaks=5, num_jittered=3, peak_pool=32),
    train_cfg=dict(
        lengths_px=(5, 140), assigner=dict(sigma_ratios=(0.11, 0.2), dense_ratios=(0.11, 0.2), crowd_power=0.5)
    ),
    test_cfg=dict(max_per_img=3000, score_thr=0.05),
)
train_dataloader = dict(
    batch_size=32,
    sampler=dict(crops_per_epoch=6400),
    dataset=mixed_crops(
        _base_.sets,
        size_px=160,
        max_blur_px=1.7,
        marinas=dict(share=39, zoom=(0.6, 1.6), near_ship=0.9),
        merchant=dict(share=20, zoom=(0.45, 1.3), near_ship=0.9),
        open_water=dict(share=9, zoom=(0.55, 1.3), near_ship=0.95),
        HRSC2016=dict(share=6, zoom=(0.06, 0.3)),
        planetscope=dict(share=8, zoom=(0.35, 1.3), near_ship=0.95),
        sentinel2=dict(share=8, zoom=(0.85, 1.9), near_ship=0.8),
        no_ships=dict(share=10, zoom=(0.55, 1.4)),
    ),
)
optim_wrapper = dict(optimizer=dict(lr=5e-3, weight_decay=0.05))
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=25, val_interval=25)
scene = dict(levels=[dict(scale=1, lengths_px=(5, 110))])
del channels
