# Head points in place of the angle branch.
_base_ = "centernet_rbb.py"

model = dict(bbox_head=dict(coding="head_point"))
