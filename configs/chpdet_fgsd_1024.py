_base_ = "chpdet_fgsd.py"

scene = dict(scale=1.0, tile_px=1024, overlap_px=204)
_base_.train_dataloader.dataset.pipeline[1].update(size_px=1024, scale=1.0)
train_dataloader = dict(batch_size=8)
auto_scale_lr = dict(base_batch_size=8)
