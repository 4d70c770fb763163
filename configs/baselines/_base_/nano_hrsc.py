# For a CPU: nano's backbone, crops, optimiser and number of steps, as in the ablations.
_base_ = ["runtime.py", "../../ablations/_base_/budget.py"]

_base_.train_dataloader.dataset.pipeline.insert(
    -1, dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox"))
)
