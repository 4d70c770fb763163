# The prior needs classes of known length, so it is tried on synthetic harbours, with the demo cut short
# while it still confuses them. Sweep it with `chpdet compare --length-tolerances`.
_base_ = "../chpdet_demo.py"

scene = dict(length_tolerance=0.4)
train_cfg = dict(max_epochs=1)
