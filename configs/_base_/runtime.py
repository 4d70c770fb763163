custom_imports = dict(imports=["chpdet_plugin.register"])
default_scope = "mmrotate"
runner_type = "CHPDetRunner"

val_cfg = dict(type="SceneValLoop")
test_cfg = dict(type="SceneTestLoop")
val_evaluator = dict(type="BowAccuracyMetric")
test_evaluator = dict(type="BowAccuracyMetric")

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50),
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=2),
    visualization=dict(type="BowVisualizationHook"),
)
env_cfg = dict(
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
    keep_freed_memory=True,
)
visualizer = dict(type="BowVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")])
share_batch = True  # among the ranks, so that more GPUs only make a run faster
log_processor = dict(window_size=50)
randomness = dict(seed=0)
load_from = None
resume = False
