# The harbours that `chpdet synth data/demo` draws.
_base_ = "loaders.py"

class_lengths_m = dict(Ave=68, Per=135, Kai=206, Was=253)

scene = dict(scale=0.25, gsd_m=0.5, nms_iou=0.3, class_lengths_m=class_lengths_m, length_tolerance=0.4)

train_pipeline = [
    dict(type="mmdet.LoadAnnotations", box_type="dbox"),
    dict(type="SceneCrop", size_px=160, scale=0.25),
    dict(type="SensorJitter", strength=0.1),
    dict(type="mmdet.PackDetInputs"),
]
dataset = dict(type="FGSD2021Dataset", data_root="{{$CHPDET_DATA:data}}/demo", classes=list(class_lengths_m))
train_dataloader = dict(
    batch_size=8,
    num_workers=0,
    sampler=dict(crops_per_epoch=800),
    dataset=dict(**dataset, split="train", pipeline=train_pipeline),
)
val_dataloader = test_dataloader = dict(dataset=dict(**dataset, split="test"))
auto_scale_lr = dict(enable=False, base_batch_size=8)
del dataset, train_pipeline, class_lengths_m
