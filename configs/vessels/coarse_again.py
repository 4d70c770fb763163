# The coarse network's second round: from the end of the first, with more crops round its false alarms.
_base_ = "coarse.py"

load_from = "work_dirs/coarse/epoch_26.pth"
for dataset in _base_.train_dataloader.dataset.datasets:
    dataset["hard_negatives"] = "work_dirs/mined_again/detections.csv"
    dataset["share"] *= dict(HRSC2016=0.7, merchant=1.3, planetscope=1.8).get(dataset["data_root"].split("/")[-1], 1)
del dataset
optim_wrapper = dict(optimizer=dict(lr=2.5e-3))
