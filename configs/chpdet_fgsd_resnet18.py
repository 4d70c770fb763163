# The paper's model on ResNet-18, whose maps have the same widths as DLA-34's.
_base_ = "chpdet_fgsd.py"

model = dict(backbone=dict(model_name="resnet18.a1_in1k"))
