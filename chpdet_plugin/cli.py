"""The `chpdet` command: arguments and messages only. Each command imports what it needs when it runs."""

import argparse
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chpdet_plugin.errors import NO_SPACE, ChpdetError, ChpdetWarning, describe_os_error, training_stack
from chpdet_plugin.files import is_file, is_folder

if TYPE_CHECKING:
    from chpdet_plugin.labels.folder import LabelledFolder
    from chpdet_plugin.labels.pairing import Faults

OK, SOME_FAILED, WRONG_CALL, INTERRUPTED = 0, 1, 2, 130
THREADS_HELP = "default: every core that this process may use"
DEBUG_HELP = "show a traceback with any error"


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.simplefilter("default", ChpdetWarning)  # they are the command's messages, whatever PYTHONWARNINGS says
        warnings.showwarning = _show_warning
        try:
            return args.run(args) or OK
        except BrokenPipeError:  # as when piped to `head`
            sys.stdout = None  # or Python would complain of it at exit
            return SOME_FAILED
        except (ChpdetError, OSError) as error:
            if args.debug:
                traceback.print_exc()
            _say(f"error: {describe_os_error(error) if isinstance(error, OSError) else error}")
            if getattr(error, "errno", None) in NO_SPACE:
                return SOME_FAILED
        except KeyboardInterrupt:
            _say("interrupted" + ("; run the same command again to resume" if args.command == "detect" else ""))
            return INTERRUPTED
    return WRONG_CALL


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def _show_warning(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
    if issubclass(category, ChpdetWarning):  # the libraries' warnings are meant for their callers
        _say(f"warning: {message}")


def _options(kind: Any, args: argparse.Namespace) -> Any:
    return kind(**{option.name: getattr(args, option.name) for option in fields(kind)})


def _detect(args: argparse.Namespace) -> int:
    from chpdet_plugin.commands.detect.run import DetectionRun, Options

    outcome = DetectionRun(args.inputs, args.out, _options(Options, args)).run()
    for failure in outcome.failures:
        _say(f"failed: {failure}")
    resumed = f" ({outcome.resumed} from an earlier run)" if outcome.resumed else ""
    where = args.out / "detections.csv" if outcome.complete else "the last rank to finish writes the tables"
    print(f"{outcome.ships} detection(s) in {len(outcome.searched)} image(s){resumed}: {where}")
    if rejected := sum(len(scene.ships) for scene in outcome.searched) - outcome.ships:
        print(f"{rejected} more were rejected in review.")
    if outcome.earlier:
        print(f"The tables also hold {outcome.earlier} scene(s) of earlier runs.")
    if limits := sorted({scene.min_length_m for scene in outcome.searched if scene.min_length_m}):
        span = f"{limits[0]:g}" + f" to {limits[-1]:g}" * (len(limits) > 1)
        print(f"Vessels under {span} m are not found; scenes.csv has each scene's limit.")
    # torchrun stops every rank as soon as one fails, so only the last one reports failure.
    return SOME_FAILED if outcome.failures and outcome.complete else OK


def _review(args: argparse.Namespace) -> int:
    from chpdet_plugin.commands.review.run import review

    outcome = review(args.dir, args.apply)
    for failure in outcome.failures:
        _say(f"failed: {failure}")
    verdicts = outcome.verdicts
    if args.apply:
        print(f"{outcome.changed} verdict(s) changed. {args.dir / 'detections.csv'} has", end=" ")
        print(f"{outcome.ships - verdicts['reject']} of the {outcome.ships} ship(s) that the model found.")
    print(
        f"{verdicts['keep']} kept, {verdicts['flip']} flipped, {verdicts['reject']} rejected, "
        f"{outcome.ships - verdicts.total()} undecided."
    )
    if outcome.page:
        print(f"{'Reload' if args.apply else 'Open'} {outcome.page.resolve().as_uri()}")
    return SOME_FAILED if outcome.failures else OK


def _labelled_folder(args: argparse.Namespace, split: str, hold_out: bool = False) -> LabelledFolder:
    from chpdet_plugin.labels.folder import LabelledFolder

    if not is_folder(args.folder):
        raise ChpdetError(f"{args.folder}: is not a folder; give the one that holds the images and their labels")
    return LabelledFolder(args.folder, split, args.format, args.labels, (), args.first_edge_is_front, hold_out=hold_out)


def _name_faults(faults: Faults) -> int:
    from chpdet_plugin.labels.checks import listed

    for kind, messages in (("warning", faults.warnings), ("failed", faults.errors)):
        if messages:
            _say(listed([f"{kind}: {message}" for message in messages]))
    return SOME_FAILED if faults.errors else OK


def _score(args: argparse.Namespace) -> int:
    from chpdet_plugin.commands.score import Options, score

    folder = _labelled_folder(args, args.split or "", hold_out=(args.split or "").lower().startswith("val"))
    if (
        args.split is None and len(splits := folder.images_by_split) > 1
    ):  # a model's own training images would flatter it
        folder = _labelled_folder(args, "val" if "val" in splits else "test")
    out = args.out or Path("work_dirs", "score", args.folder.resolve().name)
    report, faults = score(folder, out, _options(Options, args))
    print(f"{report}\nscores.json, curves.png, mistakes.jpg and mistakes.csv are in {out}")
    if faults.errors:
        _say("The scores leave out the images that these concern:")
    return _name_faults(faults)


def _export(args: argparse.Namespace) -> None:
    with training_stack("chpdet export"):
        from chpdet_plugin.commands.export import export
    export(args.config, args.checkpoint, args.out, args.cfg_options)
    print(f"Wrote {args.out}")


def _demo(args: argparse.Namespace) -> None:
    with training_stack("chpdet demo"):
        from chpdet_plugin.commands.demo import run_demo
    print(f"Drawing synthetic harbours in {args.dir}, then training on them for a few minutes.", flush=True)
    figures, picture = run_demo(args.dir, args.cfg_options)
    map50, bows = figures["ships/mAP50"], figures.get("ships/bow_accuracy", 0)
    print(f"\nOn unseen synthetic scenes: mAP50 {map50:.1f}, bow accuracy {bows:.1f} %. See {picture}")


def _synth(args: argparse.Namespace) -> None:
    from chpdet_plugin.datasets.synthetic import write_harbours

    ships = write_harbours(args.dir, args.train, args.test, args.size, args.seed)
    print(f"Drew {args.train + args.test} scenes with {ships} ships in {args.dir}")


def _configs(args: argparse.Namespace) -> None:
    from chpdet_plugin.commands.copy_configs import copy_configs

    count, kept = copy_configs(args.dir)
    for path in kept:
        _say(f"kept {path}, which differs from the shipped one; delete it to get that back")
    print(f"{count} config files are in {args.dir}")


def _orient(args: argparse.Namespace) -> int:
    from chpdet_plugin.commands.orient import orient_folder

    counts, faults = orient_folder(_labelled_folder(args, args.split or ""), args.out, args.classes, args.threads)
    print(
        f"Turned {counts['turned']} box(es) in {counts['images']} image(s), model-labelled: {counts['with_bow']} have "
        f"a bow, and {counts['difficult']} are marked difficult. {counts['unchanged']} were rotated already."
    )
    if counts["earlier"]:
        print(f"{counts['earlier']} label file(s) of an earlier run are kept; delete them to have them made again.")
    print(f"Look at the result with: chpdet check {args.out}")
    return _name_faults(faults)


def _check(args: argparse.Namespace) -> int:
    out = args.out or Path("work_dirs", args.folder.resolve().stem, "check")
    if args.folder.suffix == ".py" or is_file(args.folder):
        if args.split is not None or args.format or args.labels or args.first_edge_is_front:
            raise ChpdetError("those options are for a folder; change a config's datasets with --cfg-options")
        with training_stack("chpdet check CONFIG"):
            from chpdet_plugin.commands.check import check
        report = check(str(args.folder), out, args.cfg_options)
    else:
        from chpdet_plugin.commands.check_folder import check_folder

        report = check_folder(_labelled_folder(args, args.split or ""), out)
    lines = [f"error: {fault}" for fault in report.faults.errors]
    lines += [f"warning: {fault}" for fault in report.faults.warnings]
    lines += [*report.summaries, f"{len(report.faults.errors)} error(s), {len(report.faults.warnings)} warning(s)"]
    print("\n".join(lines))
    return SOME_FAILED if report.faults.errors else OK


def _compare(args: argparse.Namespace) -> None:
    with training_stack("chpdet compare"):
        from chpdet_plugin.commands.compare.run import compare
    print(compare(args.runs, args.out, args.cfg_options, args.length_tolerances))
    print(f"\nTables and plots are in {args.out}")


def _heatmaps(args: argparse.Namespace) -> None:
    with training_stack("chpdet heatmaps"):
        from chpdet_plugin.commands.heatmaps import draw_heatmaps
    run = [args.config, args.checkpoint] if args.checkpoint else [args.config]
    for path in draw_heatmaps(run, args.out, args.images, args.cfg_options):
        print(path)


def _build_ops(args: argparse.Namespace) -> None:
    with training_stack("chpdet build-ops"):
        from chpdet_plugin.commands.build_ops import build_ops
    library = build_ops(args.force)
    print(f"Built {library}" if library else "The compiled ops are already there; --force builds them again.")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *args: Any, **kwargs: Any) -> None:
        from importlib.metadata import version  # too slow to import for every command

        print(f"chpdet {version('chpdet_plugin')}")
        parser.exit()


def _whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"give a whole number from {low} to {high}")
        return int(text)

    return parse


def _add_search_options(add: Any) -> None:
    add("--model", metavar="M", help="an .onnx file, a checkpoint or bundled:hrsc (default: the bundled model)")
    add("--gsd", type=float, metavar="METRES", help="metres per pixel (default: from the georeferencing)")
    add("--threads", type=_whole_number(1, 4096), metavar="N", help=THREADS_HELP)
    add("--device", metavar="D", help="cpu, or another provider of ONNX Runtime, such as cuda")


def _add_label_options(add: Any, default_split: str) -> None:
    add("--split", metavar="S", help=f'a subfolder or a list of images; "" for all (default: {default_split})')
    add(
        "--format",
        metavar="F",
        help="if there are several: voc, hrsc, cvat, yolo, dota, ucas_aod, geojson, labelme or coco",
    )
    add("--labels", type=Path, metavar="PATH", help="the path or name of the labels to read, if there are several")
    add("--first-edge-is-front", action="store_true", help="in DOTA or YOLO text, corners 1 and 2 are the bow")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "chpdet", description="Finds ships in overhead images, and which way each points.", suggest_on_error=True
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    parser.add_argument("--debug", action="store_true", help=DEBUG_HELP)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, run: Callable[..., int | None], summary: str, configurable: bool = False) -> Any:
        subparser = commands.add_parser(name, help=summary, description=summary, suggest_on_error=True)
        subparser.set_defaults(run=run)
        subparser.add_argument("--debug", action="store_true", default=argparse.SUPPRESS, help=DEBUG_HELP)
        if configurable:
            subparser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE", help="as for mim")
        return subparser.add_argument

    add = command("detect", _detect, "find ships in images")
    add("inputs", nargs="+", metavar="INPUT", help="image files, Sentinel-2 .SAFE folders, or folders of either")
    add("--out", type=Path, required=True, metavar="DIR")
    _add_search_options(add)
    add("--score-thr", type=float, metavar="S", help="the lowest score to keep (default: the model's own)")
    add("--bands", type=int, nargs="+", metavar="N", help="one band, or red, green and blue, counted from 1")
    add("--aoi", type=Path, metavar="FILE.geojson", help="search only these polygons")
    add("--mosaic", action="store_true", help="search georeferenced tiles that touch as one scene")
    add("--min-length", type=float, metavar="METRES", help="leave out shorter vessels")
    add("--no-draw", action="store_false", dest="draw", help="write no pictures")
    add("--chips", action="store_true", help="also write a picture of each ship, bow up")
    add(
        "--labels",
        dest="label_formats",
        nargs="+",
        default=[],
        choices=["dota", "labelimg2", "yolo"],
        help="also write label files to correct",
    )

    add = command("review", _review, "check detections in a browser, and apply your verdicts")
    add("dir", type=Path, metavar="DIR", help="the --out of `chpdet detect`")
    add("--apply", type=Path, metavar="FILE", help="a CSV of id,verdict, as the page saves it")

    add = command("score", _score, "score a model on a labelled folder")
    add("folder", type=Path, metavar="FOLDER", help="images and their labels, in any format that is read")
    add("--out", type=Path, metavar="DIR", help="default: work_dirs/score/<folder>")
    add("--classes", nargs="+", default=[], metavar="NAME", help="the names that count as ships (default: all)")
    add("--ignore-under", type=float, default=0, metavar="PX", help="shorter ships count neither way, labelled or not")
    add("--score-thr", type=float, metavar="S", help="for precision, recall and mistakes (default: the model's own)")
    _add_label_options(add, "val, or else test, if there are splits")
    _add_search_options(add)

    add = command("orient", _orient, "turn a folder's upright boxes into rotated ones with bows")
    add("folder", type=Path, metavar="FOLDER", help="images and their labels; it is not changed")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--classes", nargs="+", default=[], metavar="NAME", help="keep only these (default: all)")
    add("--threads", type=_whole_number(1, 4096), metavar="N", help=THREADS_HELP)
    _add_label_options(add, "all")

    add = command("export", _export, "write a trained CHPDet as one ONNX file", configurable=True)
    add("config", metavar="CONFIG")
    add("checkpoint", metavar="CHECKPOINT")
    add("out", type=Path, metavar="OUT.onnx")

    add = command("demo", _demo, "train and test on synthetic harbours, in a few minutes", configurable=True)
    add("dir", type=Path, nargs="?", default=Path("data/demo"), metavar="DIR", help="default: data/demo")

    add = command("synth", _synth, "draw synthetic harbours in FGSD2021's format")
    add("dir", type=Path, metavar="DIR")
    add("--train", type=_whole_number(0, 10_000), default=60, metavar="N", help="training scenes (default: 60)")
    add("--test", type=_whole_number(0, 10_000), default=20, metavar="N", help="test scenes (default: 20)")
    add("--size", type=_whole_number(512, 8192), default=1280, metavar="PX", help="side of a scene (default: 1280)")
    add("--seed", type=_whole_number(0, 2**32), default=0)

    add = command("configs", _configs, "copy out the shipped configs")
    add("dir", type=Path, metavar="DIR")

    add = command("check", _check, "list every fault in labels, and draw them", configurable=True)
    add("folder", type=Path, metavar="FOLDER|CONFIG", help="a labelled folder, or a config for its datasets")
    _add_label_options(add, "all")
    add("--out", type=Path, metavar="DIR", help="for the pictures (default: work_dirs/<name>/check)")

    add = command("compare", _compare, "score and time trained models side by side", configurable=True)
    add("runs", nargs="+", metavar="RUN", help="a work folder, or a config followed by its checkpoint")
    add("--out", type=Path, default=Path("work_dirs/compare"), metavar="DIR", help="default: work_dirs/compare")
    add("--length-tolerances", type=float, nargs="+", default=[], metavar="R", help="sweep the length prior; 0 is off")

    add = command(
        "heatmaps", _heatmaps, "draw centre and head heatmaps, as targets and as predicted", configurable=True
    )
    add("config", metavar="CONFIG", help="or a work folder, which needs no checkpoint")
    add("checkpoint", nargs="?", metavar="CHECKPOINT")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--images", type=_whole_number(1, 10_000), default=4, metavar="N", help="test scenes to draw (default: 4)")

    add = command("build-ops", _build_ops, "compile MMCV's operators, which only the baselines need")
    add("--force", action="store_true", help="build again, as after adding a GPU")
    return parser
