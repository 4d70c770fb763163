# The paper's DLA-34 on the data, crops and number of steps of `baselines/*_hrsc.py`.
_base_ = ["_base_/runtime.py", "_base_/hrsc_nano.py", "_base_/dla34.py", "_base_/schedule_paper.py"]

scene = dict(score_thr=0.3)
train_dataloader = dict(num_workers=4)
