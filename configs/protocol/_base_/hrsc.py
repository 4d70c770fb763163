# As MMRotate's own HRSC2016 configs: whole images within 800 x 512 px, flipped but not turned.
_base_ = ["../../_base_/loaders.py", "schedule_3x.py"]

from chpdet_plugin.engine.baselines import drop_headings

scene = dict(tile_px=1024)  # so no image is cut

load = [dict(type="mmdet.LoadImageFromFile"), dict(type="mmdet.LoadAnnotations", box_type="dbox")]
resize, pack = dict(type="mmdet.Resize", scale=(800, 512), keep_ratio=True), dict(type="mmdet.PackDetInputs")
flip = dict(type="mmdet.RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"])
train_pipeline = [*load, resize, flip, pack]
drop_headings(train_pipeline)

dataset = dict(type="HRSC2016Dataset", data_root="{{$CHPDET_DATA:data}}/HRSC2016", level="L1")
train_dataloader = dict(
    batch_size=2,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(**dataset, split="trainval", filter_cfg=dict(filter_empty_gt=True), pipeline=train_pipeline),
)
val_dataloader = test_dataloader = dict(
    dataset=dict(**dataset, split="test", pipeline=[load[0], resize, load[1], pack])
)
auto_scale_lr = dict(enable=False, base_batch_size=2)
del load, resize, flip, pack, dataset, train_pipeline
