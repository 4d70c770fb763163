# What all datasets share. A dataset's file adds `dataset`, with its type, root and split, and the training pipeline.
test_pipeline = [
    dict(type="mmdet.LoadImageFromFile"),
    dict(type="mmdet.LoadAnnotations", box_type="dbox"),
    dict(type="mmdet.PackDetInputs"),
]

train_dataloader = dict(num_workers=4, sampler=dict(type="CropSampler"), worker_init_fn=dict(type="seed_crop_worker"))
val_dataloader = dict(
    sampler=dict(type="DefaultSampler", shuffle=False), dataset=dict(pipeline=test_pipeline, test_mode=True)
)
test_dataloader = val_dataloader
