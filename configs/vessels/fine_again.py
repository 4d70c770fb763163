# The fine network's second round: from the end of the first, with more crops round its false alarms.
_base_ = "fine.py"

load_from = "work_dirs/fine/epoch_25.pth"
for dataset in _base_.train_dataloader.dataset.datasets:
    dataset["hard_negatives"] = "work_dirs/mined_again/detections.csv"
    dataset["share"] *= dict(open_water=1.5, planetscope=1.2).get(dataset["data_root"].split("/")[-1], 1)
del dataset
optim_wrapper = dict(optimizer=dict(lr=3.5e-3))
