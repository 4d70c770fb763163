# Fine-tunes both networks of the bundled model on a labelled folder, by default data/own. For another, write:
#
#   _base_ = "chpdet_finetune.py"
#   train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(data_root="my_folder"))
_base_ = "chpdet_vessels.py"

load_from = "bundled:vessels"
# The number of classes is the folder's.
model = dict(networks={name: dict(bbox_head=dict(num_classes=None)) for name in ("coarse", "fine")})

own = dict(_delete_=True, type="LabelledFolderDataset", data_root="{{$CHPDET_DATA:data}}/own", hold_out=True)
crop = dict(type="SceneCrop", fill=0.8, gsd_range_m=(0.15, 4))
crops = [
    [dict(crop, network="coarse", size_px=224, zoom=(0.2, 0.6))],
    [dict(crop, network="fine", size_px=160, zoom=(0.7, 1.4))],
]
pipeline = [
    dict(type="mmdet.LoadAnnotations", box_type="dbox"),
    dict(type="RandomChoice", transforms=crops, prob=[0.35, 0.65]),
    dict(type="SensorJitter", strength=0.3),
    dict(type="mmdet.PackDetInputs"),
]
train_dataloader = dict(
    batch_size=32, sampler=dict(crops_per_epoch=960), dataset=dict(own, split="train", pipeline=pipeline)
)
val_dataloader = test_dataloader = dict(dataset=dict(own, split="val", pipeline=_base_.test_pipeline, test_mode=True))
optim_wrapper = dict(optimizer=dict(lr=1e-3))
train_cfg = dict(max_epochs=4, val_interval=4)
del own, crop, crops, pipeline
