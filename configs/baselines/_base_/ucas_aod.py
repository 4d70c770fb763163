_base_ = ["runtime.py", "schedule.py", "../../_base_/ucas_aod.py"]

_base_.train_dataloader.dataset.pipeline.insert(
    -1, dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox"))
)
