# axis_first.py at twice the size and with nano's whole backbone, so that a bow is more than a few pixels.
_base_ = "../chpdet_nano_hrsc.py"

from mmengine.config import Config

small = Config.fromfile("{{fileDirname}}/axis_first.py").to_dict()
model = {part: small["model"][part] for part in ("bbox_head", "roi_head", "test_cfg")}
optim_wrapper = dict(paramwise_cfg=small["optim_wrapper"]["paramwise_cfg"])
scene = dict(score_thr=0.3)
_base_.train_dataloader.dataset.pipeline[1].update(size_px=224)
train_cfg = dict(max_epochs=36, val_interval=6)
del Config, small
