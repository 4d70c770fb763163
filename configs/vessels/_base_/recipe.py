# What the bundled model and its two networks share.
_base_ = ["../../_base_/runtime.py", "../../_base_/loaders.py", "../../_base_/schedule_short.py", "sets.py"]

train_dataloader = dict(num_workers=0, sampler=dict(crowd_power=0.6))
val_dataloader = test_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type="ConcatDataset",
        datasets=[
            dict(one, split="val", pipeline=_base_.test_pipeline, test_mode=True) for one in _base_.sets.values()
        ],
    )
)
scene = dict(tile_px=1152, overlap_px=288, nms_iou=0.3, score_thr=0.5)
# Training ends with the mean of about its last 200 steps, so there is no epoch to choose.
custom_hooks = [dict(type="EMAHook", momentum=0.02, interval=4, update_buffers=True)]
