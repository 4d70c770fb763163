# HRSC2016 at 0.4 of its size, in crops small enough for a CPU.
_base_ = "loaders.py"

scene = dict(scale=0.4, gsd_m=0.45, tile_px=1408, overlap_px=320, nms_iou=0.3, score_thr=0.5)

train_pipeline = [
    dict(type="mmdet.LoadAnnotations", box_type="dbox"),
    dict(type="SceneCrop", size_px=288, scale=0.4, zoom=(0.65, 1.5)),
    dict(type="SensorJitter", strength=0.35, grey=0.08, blur=0.1),
    dict(type="mmdet.PackDetInputs"),
]
dataset = dict(type="HRSC2016Dataset", data_root="{{$CHPDET_DATA:data}}/HRSC2016")
train_dataloader = dict(
    batch_size=8,
    num_workers=0,
    sampler=dict(crops_per_epoch=1200),
    dataset=dict(**dataset, split="train", pipeline=train_pipeline),
)
val_dataloader = test_dataloader = dict(dataset=dict(**dataset, split="val"))
auto_scale_lr = dict(enable=False, base_batch_size=8)
del dataset, train_pipeline
