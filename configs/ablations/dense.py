# Beyond the paper: boxes regressed from many cells, without the refiner.
_base_ = "nano.py"

model = dict(roi_head=None)
