# Resumes fine.py with more crops round its false alarms on the training images. The model card has the commands.
_base_ = "fine.py"

work_dir = "work_dirs/fine"
for dataset in _base_.train_dataloader.dataset.datasets:
    dataset["hard_negatives"] = "work_dirs/mined/detections.csv"
del dataset
