# UCAS-AOD in 672 px tiles. The split of the paper is unpublished; this is the common public one.
_base_ = "loaders.py"

scene = dict(tile_px=672, overlap_px=192)

train_pipeline = [
    dict(type="mmdet.LoadAnnotations", box_type="dbox"),
    dict(type="SceneCrop", size_px=672, zoom=(0.8, 1.25)),
    dict(type="SensorJitter", strength=0.4),
    dict(type="mmdet.PackDetInputs"),
]
dataset = dict(type="UCASAODDataset", data_root="{{$CHPDET_DATA:data}}/UCAS_AOD")
train_dataloader = dict(
    batch_size=16,
    sampler=dict(crops_per_epoch=3000),
    dataset=dict(**dataset, split="train", pipeline=train_pipeline),
)
val_dataloader = test_dataloader = dict(dataset=dict(**dataset, split="test"))
auto_scale_lr = dict(enable=False, base_batch_size=16)
del dataset, train_pipeline
