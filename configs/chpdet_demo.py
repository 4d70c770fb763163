# Learns synthetic harbours from random weights in a few minutes. `chpdet demo` runs this.
_base_ = ["_base_/runtime.py", "_base_/synthetic.py", "_base_/nano.py", "_base_/schedule_short.py"]

channels = [16, 32, 48, 64]
model = dict(
    backbone=dict(
        _delete_=True,
        type="TimmBackbone",
        model_name="resnet10t",
        pretrained=False,
        timm_args=dict(channels=channels, stem_width=8),
    ),
    neck=[dict(type="TopDownNeck", in_channels=channels, channels=[16, 32, 48, 64])],
    bbox_head=dict(num_classes=4, in_channels=16, feat_channels=64),
    roi_head=dict(channels=32, num_peaks=4, num_jittered=4),
)
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=5, val_interval=5)
del channels
