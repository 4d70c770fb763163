"""Training and testing as users start them."""

import os
import subprocess
import time

import pytest
import torch
from helpers import CONFIGS, SCRIPTS, clean_environment, figure, free_port, labelimg2_xml, run_mim, run_script
from mmengine.runner import Runner
from mmrotate.registry import PARAM_SCHEDULERS, RUNNERS

from chpdet_plugin import Detector
from chpdet_plugin.engine.checkpoint import read_checkpoint
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.distributed import share_batch
from chpdet_plugin.errors import ChpdetError

DEMO = CONFIGS / "chpdet_demo.py"
TINY = ["train_dataloader.sampler.crops_per_epoch=16", "train_dataloader.batch_size=2", "train_cfg.max_epochs=1"]


def mmrotate_script(name):
    import mmrotate

    return os.path.join(os.path.dirname(mmrotate.__file__), ".mim", "tools", name)


@pytest.fixture
def runner_for(harbours, tmp_path, monkeypatch):
    monkeypatch.setenv("CHPDET_DATA", str(harbours.parent))
    return lambda *options: RUNNERS.build(
        load_config(DEMO, [f"work_dir={tmp_path}", "log_level=ERROR", *TINY, *options])
    )


def test_mim_trains_then_tests_and_draws_and_two_ranks_score_the_same(trained, harbours, tmp_path):
    place, checkpoint = dict(cwd=tmp_path, data=harbours.parent), trained / "epoch_2.pth"
    assert torch.load(checkpoint, weights_only=True)["meta"]["chpdet"]["format_version"] == 2
    log = run_mim("test", DEMO, "--checkpoint", checkpoint, "--show-dir", "shown", **place)
    assert figure(log, "mAP50") > 20
    assert len(list((tmp_path / "shown").glob("*.jpg"))) == 2
    ranks = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    shared = run_script(
        "torchrun", *ranks, mmrotate_script("test.py"), DEMO, checkpoint, "--launcher", "pytorch", **place
    )
    assert figure(shared, "mAP50_95") == pytest.approx(figure(log, "mAP50_95"), abs=0.01)


def test_a_killed_run_resumes_where_it_stopped(harbours, tmp_path, runner_for):
    command = [SCRIPTS / "python", mmrotate_script("train.py"), DEMO, "--work-dir", tmp_path, "--cfg-options", *TINY]
    env = clean_environment(harbours.parent, TMPDIR=str(tmp_path))
    with subprocess.Popen([*command, "train_cfg.max_epochs=50"], env=env, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "epoch_2.pth").exists():
            time.sleep(0.02)
        process.kill()
    done = read_checkpoint((tmp_path / "last_checkpoint").read_text())["meta"]["epoch"]
    runner = runner_for("resume=True", "load_from=bundled", f"train_cfg.max_epochs={done + 1}")
    runner.train()
    steps = {int(state["step"]) for state in runner.optim_wrapper.optimizer.state.values() if "exp_avg" in state}
    assert steps == {runner.iter} == {8 * (done + 1)}


def test_a_moved_fine_tuning_resumes_from_its_own_progress(trained, runner_for, tmp_path):
    source = f"load_from={trained}/epoch_2.pth"
    runner_for(source, f"work_dir={tmp_path}/old").train()
    (tmp_path / "old").rename(tmp_path / "new")
    runner = runner_for(source, f"work_dir={tmp_path}/new", "resume=True", "train_cfg.max_epochs=2")
    runner.train()
    assert (runner.epoch, runner.iter) == (2, 16)
    assert load_config(tmp_path / "new" / DEMO.name).train_cfg.max_epochs == 2


def test_another_runs_checkpoint_resumes_in_a_new_folder_unless_nothing_is_left_to_train(trained, runner_for):
    options = [f"load_from={trained}/epoch_1.pth", "resume=True"]
    with pytest.raises(ChpdetError, match="would train nothing"):
        runner_for(*options).train()
    runner = runner_for(*options, "train_cfg.max_epochs=2")
    runner.train()
    assert (runner.epoch, runner.iter) == (2, 16) and runner.message_hub.get_scalar("train/lr").data[0].size == 8


def test_a_failed_run_leaves_the_folders_config_with_its_checkpoint(runner_for, tmp_path):
    runner_for().train()
    with pytest.raises(ChpdetError, match="no such checkpoint"):
        runner_for("load_from=typo.pth", "scene.nms_iou=0.9").train()
    assert load_config(tmp_path / DEMO.name).scene.nms_iou == 0.3


def test_a_run_resumed_for_longer_follows_the_longer_schedule(runner_for):
    rates = []
    for runs in ([["train_cfg.max_epochs=2"]], [[], ["train_cfg.max_epochs=2", "resume=True"]]):
        for options in runs:
            runner = runner_for(*options)
            runner.train()
        rates.append(runner.message_hub.get_scalar("train/lr").data[0][-8:].tolist())
    assert rates[1] == pytest.approx(rates[0]) and rates[0][0] > 5e-4


def test_a_run_resumed_with_another_batch_goes_on_at_the_same_point_of_its_schedule(runner_for, tmp_path):
    whole = runner_for("train_cfg.max_epochs=2", "train_dataloader.batch_size=8", f"work_dir={tmp_path}/whole")
    whole.train()
    runner_for("train_cfg.max_epochs=2").train()
    resumed = runner_for(
        "train_cfg.max_epochs=2", "train_dataloader.batch_size=8", "resume=True", f"load_from={tmp_path}/epoch_1.pth"
    )
    resumed.train()
    rates = [runner.message_hub.get_scalar("train/lr").data[0].tolist() for runner in (whole, resumed)]
    assert rates[1] == pytest.approx(rates[0][2:])


def test_resume_in_a_config_counts_although_mims_script_overwrites_it(runner_for, tmp_path):
    runner_for().train()
    (tmp_path / "again").mkdir()
    (config := tmp_path / "again/child.py").write_text(f"_base_ = '{DEMO}'\nresume = True")
    options = [f"work_dir={tmp_path}", *TINY, "train_cfg.max_epochs=2", "launcher=none", "resume=False"]
    (runner := RUNNERS.build(load_config(config, options))).train()
    assert runner.message_hub.get_scalar("train/lr").data[0].size == 8 and runner.iter == 16


def test_another_unfinished_run_is_not_passed_over_for_the_folders_own(trained, runner_for):
    runner_for().train()
    with pytest.raises(ChpdetError, match=r"both .*epoch_1\.pth and the work folder's own"):
        runner_for(f"load_from={trained}/epoch_1.pth", "resume=True", "train_cfg.max_epochs=3").train()


def test_resuming_takes_a_new_rate_and_never_starts_over_in_silence(runner_for):
    runner_for().train()
    with pytest.raises(ChpdetError, match="no such checkpoint"):
        runner_for("resume=True", "load_from=typo/epoch_3.pth").train()
    options = ["resume=True", "train_cfg.max_epochs=2", "default_hooks.checkpoint.save_optimizer=False"]
    (slower := runner_for(*options, "optim_wrapper.optimizer.lr=1e-7")).train()
    assert slower.message_hub.get_scalar("train/lr").max() < 1e-7
    with pytest.raises(ChpdetError, match="has no optimiser state"):
        runner_for(*options).train()


def test_a_run_that_diverges_stops_and_keeps_its_last_good_checkpoint(runner_for, tmp_path):
    runner_for().train()
    with pytest.raises(ChpdetError, match=r"not finite at step \d+.*epoch_1\.pth is the last good"):
        runner_for("optim_wrapper.optimizer.lr=1e12", "resume=True", "train_cfg.max_epochs=4").train()
    (kept,) = tmp_path.glob("*.pth")
    assert all(weights.isfinite().all() for weights in read_checkpoint(kept)["state_dict"].values())


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("data_root = 'elsewhere'", "train_dataloader.dataset.data_root"),
        ("scale = 0.5", "scene.scale"),
        ("metainfo = dict(classes=['tug'])", "dataset.metainfo"),
        ("classes = ['tug']", "train_dataloader.dataset.classes"),
        ("train_pipeline = []", "train_dataloader.dataset.pipeline"),
        ("train_dataloder = dict(batch_size=1)", "set train_dataloader"),
    ],
)
def test_a_child_configs_setting_without_effect_is_an_error(tmp_path, line, remedy):
    (tmp_path / "child.py").write_text(
        f"_base_ = '{DEMO}'\nepochs = 2\ntrain_cfg = dict(max_epochs=2 * epochs)\n{line}"
    )
    (tmp_path / "grandchild.py").write_text("_base_ = ['child.py']")
    for name in ("child.py", "grandchild.py"):
        with pytest.raises(ChpdetError, match=rf"^{line.split()[0]}.* has no effect.*{remedy}"):
            RUNNERS.build(load_config(tmp_path / name))


def test_mmdetections_usual_overrides_work_in_a_child(harbours, tmp_path):
    (tmp_path / "child.py").write_text(
        f"_base_ = '{DEMO}'\ndata_root = '{harbours}'\nmetainfo = dict(classes=('Was', 'Kai', 'Per', 'Ave'))\n"
        "train_dataloader = dict(dataset=dict(data_root=data_root, metainfo=metainfo, ann_file='test/', "
        "data_prefix=dict(img_path='test/'), filter_cfg=dict(filter_empty_gt=True)))"
    )
    dataset = RUNNERS.build(load_config(tmp_path / "child.py", [f"work_dir={tmp_path}/work"])).train_dataloader.dataset
    assert dataset.metainfo["classes"][0] == "Was" and dataset.get_data_info(1)["img_id"] == "synthetic_test_0001"


@pytest.mark.parametrize("ranks", [1, 2, 8])
def test_any_number_of_ranks_takes_the_same_steps(harbours, monkeypatch, ranks):
    loader = load_config(CONFIGS / "chpdet_fgsd.py", ["train_dataloader.sampler.crops_per_epoch=280"]).train_dataloader
    share_batch(loader, ranks)
    monkeypatch.setattr("chpdet_plugin.datasets.sampler.get_dist_info", lambda: (0, ranks))
    loader.update(num_workers=0, dataset=dict(type="FGSD2021Dataset", data_root=str(harbours), split="test"))
    assert (len(Runner.build_dataloader(loader)), loader.batch_size) == (10, {1: 28, 2: 14, 8: 4}[ranks])


@pytest.mark.parametrize(("epochs", "drops"), [(320, [270, 300]), (32, [27, 30])])
def test_the_papers_milestones_follow_the_length_of_a_run(epochs, drops):
    (described,) = load_config(CONFIGS / "chpdet_fgsd.py").param_scheduler
    optimiser = torch.optim.SGD([torch.zeros(1)], 1)
    assert list(PARAM_SCHEDULERS.build(dict(described, optimizer=optimiser, end=epochs)).milestones) == drops


def test_a_folder_alone_fine_tunes_both_bundled_networks_with_its_own_classes(harbours, tmp_path):
    roots = [f"{role}_dataloader.dataset.data_root={harbours / 'train'}" for role in ("train", "val", "test")]
    options = [*roots, f"work_dir={tmp_path}", "log_level=ERROR", *TINY, "train_dataloader.batch_size=8"]
    runner = RUNNERS.build(load_config(CONFIGS / "chpdet_finetune.py", options))
    runner.train()
    assert (len(runner.train_dataloader.dataset), len(runner.val_dataloader.dataset)) == (3, 1)
    assert {"train/coarse.loss_box", "train/fine.loss_box"} <= set(runner.message_hub.log_scalars)
    assert Detector(tmp_path / "epoch_1.pth").card.classes == sorted(["复仇者级", "佩里级", "凯泽级", "黄蜂级"])


def test_workers_draw_new_crops_each_epoch(runner_for):
    loader = runner_for("train_dataloader.num_workers=1").train_dataloader
    first, second = (next(iter(loader))["inputs"][0] for _ in range(2))
    assert not torch.equal(first, second)


def open_sea_copy(harbours, root):
    """Mostly scenes without ships, so that a rank often has none."""
    (root / "demo" / "train").mkdir(parents=True)
    (root / "demo" / "test").symlink_to(harbours / "test")
    for index, image in enumerate(sorted((harbours / "train").glob("*.jpg"))):
        copy = root / "demo" / "train" / image.name
        copy.symlink_to(image)
        copy.with_suffix(".xml").write_text(labelimg2_xml([("Per", 300, 300, 40, 270, 0)] * (index == 0), (1024, 1024)))
    return root


def test_two_gloo_ranks_train_through_mim_also_without_ships(harbours, tmp_path):
    launch = ["--launcher", "pytorch", "--gpus", "2", "--port", free_port()]
    options = ["--cfg-options", *TINY, "train_dataloader.batch_size=2"]
    log = run_mim("train", DEMO, *launch, *options, cwd=tmp_path, data=open_sea_copy(harbours, tmp_path))
    checkpoint = read_checkpoint(tmp_path / "work_dirs/chpdet_demo/epoch_1.pth")
    assert "Distributed training: True" in log and checkpoint["meta"]["iter"] == 8
    assert all(weights.isfinite().all() for weights in checkpoint["state_dict"].values())


def test_two_ranks_train_in_slurms_environment(harbours, tmp_path):
    command = [SCRIPTS / "python", mmrotate_script("train.py"), DEMO, "--launcher", "slurm", "--work-dir", tmp_path]
    job = dict(SLURM_NTASKS="2", SLURM_NODELIST="localhost", MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port())
    environments = [clean_environment(harbours.parent, SLURM_PROCID=rank, SLURM_LOCALID=rank, **job) for rank in "01"]
    ranks = [
        subprocess.Popen([*command, "--cfg-options", *TINY], env=env, stdout=subprocess.DEVNULL) for env in environments
    ]
    assert [rank.wait(600) for rank in ranks] == [0, 0]
    assert read_checkpoint(tmp_path / "epoch_1.pth")["meta"]["iter"] == 8


def test_a_missing_dataset_is_one_message_through_mim(tmp_path):
    log = run_mim("train", CONFIGS / "chpdet_fgsd.py", cwd=tmp_path, data=tmp_path, status=1)
    assert f"error: no dataset at {tmp_path}/FGSD2021" in log
    assert "chpdet_plugin/datasets" not in log  # mim adds a traceback of its own, but none is ours


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


def test_no_checkpoint_can_run_code(trained, runner_for, tmp_path):
    marker, path = tmp_path / "ran", tmp_path / "hostile.pth"
    good = read_checkpoint(trained / "epoch_2.pth")
    torch.save(good | dict(extra=Payload(marker)), path)
    for attempt in (
        runner_for(f"load_from={path}").test,
        runner_for(f"load_from={path}", "resume=True").train,
        lambda: Detector(path),
    ):
        with pytest.raises(ChpdetError, match="could run code"):
            attempt()

    good["meta"]["config"] = f"import os; os.mkdir({str(marker)!r})"
    good["meta"]["chpdet"]["model"]["neck"] = dict(type="os.mkdir", path=str(marker))
    torch.save(good, path)
    runner_for("train_cfg.max_epochs=2").resume(str(path))
    with pytest.raises(ChpdetError, match=r"asks for 'os\.mkdir'"):
        Detector(path)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["model.bbox_head.num_classes=3"], "num_classes=3, but the dataset has 4"),
        (["scene.gsd_m=1"], r"set scene\.gsd_m=0\.50"),
        (["test_split=val"], "has no effect"),
        (["data_root=elsewhere"], r"data_root=elsewhere has no effect.*train_dataloader\.dataset\.data_root"),
        (["model.test_cfg.max_per_image=5"], "test_cfg.max_per_image is not a setting"),
        (["model.train_cfg.asigner=5"], "train_cfg.asigner is not a setting"),
        (["model.bbox_head.loss_weights.size=5"], "loss_weights.size is not a setting"),
        (["train_dataloader.dataset.filter_cfg.min_size=5"], "filter_cfg.min_size is not a setting"),
        (["scale=0.5"], r"scene\.scale instead"),
        (["model.neck=None", "model.roi_head=None"], "stride 4"),
        (["scene.scale=0.5"], "SceneCrop trains at scale=0.25"),
    ],
)
def test_a_config_at_odds_with_itself_stops_before_training(runner_for, options, cause):
    with pytest.raises(ChpdetError, match=cause):
        runner_for(*options).train()


def test_testing_needs_weights_that_fit(runner_for, trained):
    with pytest.raises(ChpdetError, match="pass --checkpoint"):
        runner_for().test()
    with pytest.raises(ChpdetError, match="does not fit this model"):
        runner_for("load_from=bundled").test()
    with pytest.raises(ChpdetError, match="same classes in order"):
        runner_for(f"load_from={trained}/epoch_2.pth", "test_dataloader.dataset.classes=[Per,Ave,Kai,Was]").test()


def test_amp_trains_on_a_gpu_and_says_that_it_needs_one(runner_for):
    if torch.cuda.is_available():
        model = runner_for("optim_wrapper.type=AmpOptimWrapper").train()
        assert all(parameter.isfinite().all() for parameter in model.parameters())
    else:
        with pytest.raises(ChpdetError, match="needs a GPU"):
            runner_for("optim_wrapper.type=AmpOptimWrapper").train()
