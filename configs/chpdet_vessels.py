# The bundled model: the two networks of vessels/ as one. They share no weights, so they can also be trained apart,
# which gives the fine one more and smaller steps.
_base_ = "vessels/_base_/recipe.py"

from mmengine.config import Config

coarse, fine = (Config.fromfile(f"{{fileDirname}}/vessels/{name}.py").to_dict() for name in ("coarse", "fine"))

load_from = "bundled:hrsc"  # it fits the coarse network; "bundled" goes on from the whole bundled model
model = dict(type="MultiLevelCHPDet", networks=dict(coarse=coarse["model"], fine=fine["model"]))
scene = dict(
    levels=[dict(level, network="coarse") for level in coarse["scene"]["levels"]]
    + [dict(level, network="fine", scout_thr=0.15) for level in fine["scene"]["levels"]]
)
# Each step has 20 crops for the coarse network and 80 for the fine one.
datasets = [dict(one, network="coarse") for one in coarse["train_dataloader"]["dataset"]["datasets"]]
datasets += [
    dict(one, network="fine", share=4 * one["share"]) for one in fine["train_dataloader"]["dataset"]["datasets"]
]
train_dataloader = dict(
    batch_size=100, sampler=dict(crops_per_epoch=8000), dataset=dict(type="ConcatDataset", datasets=datasets)
)
optim_wrapper = dict(fine["optim_wrapper"], paramwise_cfg=dict(custom_keys={"networks.coarse": dict(lr_mult=0.6)}))
train_cfg = fine["train_cfg"]
find_unused_parameters = True  # with a small batch, a rank may have no crop for one network
del Config, coarse, fine, datasets
