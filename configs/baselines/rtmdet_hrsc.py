_base_ = "_base_/hrsc.py"

from chpdet_plugin.engine.baselines import stock_model

model = stock_model("rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py", num_classes=1)
