# HRSC2016 as one class, at its own size, with the splits of the paper.
_base_ = "loaders.py"

scene = dict(gsd_m=0.45, tile_px=1792, overlap_px=832, size_divisor=128)

train_pipeline = [
    dict(type="mmdet.LoadAnnotations", box_type="dbox"),
    dict(type="SceneCrop", size_px=1024, zoom=(0.8, 1.25)),
    dict(type="SensorJitter", strength=0.4),
    dict(type="mmdet.PackDetInputs"),
]
dataset = dict(type="HRSC2016Dataset", data_root="{{$CHPDET_DATA:data}}/HRSC2016", level="L1")
train_dataloader = dict(batch_size=4, dataset=dict(**dataset, split="trainval", pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(**dataset, split="test"))
auto_scale_lr = dict(enable=False, base_batch_size=4)
del dataset, train_pipeline
