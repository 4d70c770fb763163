_base_ = ["_base_/runtime.py", "_base_/fgsd.py", "_base_/dla34.py", "_base_/schedule_paper.py"]

model = dict(bbox_head=dict(num_classes=20))
scene = dict(length_tolerance=0.4)
