# FGSD2021 in tiles of 1024 px with a step of 820, halved to 512 px.
_base_ = "loaders.py"

# Submarines and "other" ships vary too much in length to have a prior.
class_lengths_m = dict(
    Air=330, Was=253, Tar=253, Aus=173, Whi=185, San=208, New=168, Tic=172.8, Bur=154,
    Per=135, Lew=210, Sup=229, Kai=206, Hop=290, Mer=272, Fre=120, Ind=127, Ave=68,
)  # fmt: skip

scene = dict(scale=0.5, gsd_m=0.5, tile_px=512, overlap_px=102, class_lengths_m=class_lengths_m)

train_pipeline = [
    dict(type="mmdet.LoadAnnotations", box_type="dbox"),
    dict(type="SceneCrop", size_px=512, scale=0.5),
    dict(type="SensorJitter", strength=0.4),
    dict(type="mmdet.PackDetInputs"),
]
dataset = dict(type="FGSD2021Dataset", data_root="{{$CHPDET_DATA:data}}/FGSD2021")
train_dataloader = dict(batch_size=28, dataset=dict(**dataset, split="train", pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(**dataset, split="test"))
auto_scale_lr = dict(enable=False, base_batch_size=28)
del dataset, train_pipeline, class_lengths_m
