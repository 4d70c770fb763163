# The OIM's control: two plain convolutions in its place.
_base_ = "rotated_gaussian.py"

model = dict(neck=[*_base_.model.neck, dict(type="OIMNeck", in_channels=32, out_channels=32, rotating=False)])
