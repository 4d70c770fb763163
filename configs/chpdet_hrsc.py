_base_ = ["_base_/runtime.py", "_base_/hrsc.py", "_base_/dla34.py", "_base_/schedule_paper.py"]

model = dict(
    data_preprocessor=dict(pad_size_divisor=128),
    backbone=dict(_delete_=True, type="mmdet.HourglassNet", num_stacks=2),
    neck=[dict(type="OIMNeck", in_channels=256, out_channels=64, num_stacks=2)],
    bbox_head=dict(num_stacks=2),
)
