# The bundled model's coarse network: nano, for vessels over about 50 px, which it sees at 0.4 of their size or less.
_base_ = ["_base_/recipe.py", "../_base_/nano.py"]

from chpdet_plugin.datasets.mixing import mixed_crops

load_from = "bundled:hrsc"
model = dict(
    bbox_head=dict(head_heatmap=False),
    roi_head=dict(num_peaks=4, num_jittered=4, peak_pool=12),
    test_cfg=dict(score_thr=0.05),
    scout_head=dict(type="ScoutHead", max_length_px=40),
    train_cfg=dict(lengths_px=(18, 1000), assigner=dict(crowd_power=0.7)),
)
train_dataloader = dict(
    batch_size=20,
    sampler=dict(crops_per_epoch=1600),
    dataset=mixed_crops(
        _base_.sets,
        size_px=224,
        max_blur_px=0.9,
        HRSC2016=dict(share=33, zoom=(0.2, 0.52)),
        merchant=dict(share=21, zoom=(0.3, 0.75)),
        open_water=dict(share=9, zoom=(0.3, 0.8)),
        marinas=dict(share=17, zoom=(0.28, 0.6), near_ship=0.7),
        planetscope=dict(share=5, zoom=(0.35, 0.8)),
        sentinel2=dict(share=5, zoom=(0.35, 0.9)),
        no_ships=dict(share=10, zoom=(0.18, 0.6)),
    ),
)
optim_wrapper = dict(optimizer=dict(lr=3e-3, weight_decay=0.05))
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=26, val_interval=26)
scene = dict(
    levels=[
        dict(scale=0.0256, lengths_px=(130, 600)),
        dict(scale=0.064, lengths_px=(130, 400)),
        dict(scale=0.16, lengths_px=(130, 400)),
        dict(scale=0.4, lengths_px=(20, 400)),
    ]
)
