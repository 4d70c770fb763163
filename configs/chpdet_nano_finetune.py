# Fine-tunes the bundled model on your own labels. Copy it out with `chpdet configs DIR`, and set the lines below.
_base_ = ["_base_/runtime.py", "_base_/loaders.py", "_base_/nano.py", "_base_/schedule_short.py"]

data_root = "{{$CHPDET_DATA:data}}/own"  # holds train/ and val/
classes = ["aircraft"]
dataset_type = "LabelImg2Dataset"  # or "DOTATextDataset", "YOLOOBBDataset"
first_edge_is_front = False  # for those two: True if corners 1 and 2 of every label are its front
scale = 0.5  # so that a typical object is 40 to 150 px long, and at least 10 px wide
gsd_m = None  # metres per pixel of your images, if known

load_from = "bundled:vessels"  # its coarse network is nano
model = dict(bbox_head=dict(num_classes=len(classes)))
scene = dict(scale=scale, gsd_m=gsd_m, tile_px=1408, overlap_px=320, nms_iou=0.3, score_thr=0.4)
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=5, val_interval=5)

train_pipeline = [
    dict(type="mmdet.LoadAnnotations", box_type="dbox"),
    dict(type="SceneCrop", size_px=224, scale=scale, zoom=(0.75, 1.33)),
    dict(type="SensorJitter", strength=0.3),
    dict(type="mmdet.PackDetInputs"),
]
dataset = dict(type=dataset_type, data_root=data_root, classes=classes, skipped_classes=[])
if dataset_type != "LabelImg2Dataset":
    dataset["first_edge_is_front"] = first_edge_is_front
train_dataloader = dict(
    batch_size=8,
    num_workers=0,
    sampler=dict(crops_per_epoch=640),
    dataset=dict(**dataset, split="train", pipeline=train_pipeline),
)
val_dataloader = test_dataloader = dict(dataset=dict(**dataset, split="val"))
