# The orientation-invariant module. This is the paper's whole head.
_base_ = "rotated_gaussian.py"

model = dict(neck=[*_base_.model.neck, dict(type="OIMNeck", in_channels=32, out_channels=32)])
