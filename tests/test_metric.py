import numpy as np
import pytest
import torch
from helpers import box, needs_ops, write_image

from chpdet_plugin import drawing
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.metric import BowAccuracyMetric
from chpdet_plugin.evaluation.pictures import draw_result
from chpdet_plugin.evaluation.report import class_table
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.inference.detections import Detections

FLEET = [box(50, 30, 80, 14, 30), box(150, 100, 80, 14, 210), box(50, 120, 30, 50, 359)]


def found(boxes, scores=None, labels=None):
    return Detections.of(boxes, scores or [1] * len(boxes), labels or [0] * len(boxes))


def evaluate(predicted, predicted_labels=(0, 0, 1), **options):
    metric = BowAccuracyMetric(**options)
    metric.dataset_meta = dict(classes=["ship", "plane", "absent"])
    truth = dict(bboxes=torch.tensor(FLEET), labels=torch.tensor([0, 0, 1]))
    guess = dict(bboxes=torch.tensor(predicted), labels=torch.tensor(predicted_labels), scores=torch.ones(3))
    metric.process(None, [dict(gt_instances=truth, pred_instances=guess)])
    return metric.compute_metrics(metric.results)


def turned(degrees):
    return np.array(FLEET) + [0, 0, 0, 0, np.radians(degrees), 0]


@pytest.mark.parametrize(("degrees", "right", "backwards"), [(0, 100, 0), (2, 100, 0), (180, 0, 100)])
def test_the_truth_scores_100_and_only_its_bows_notice_a_half_turn(degrees, right, backwards):
    figures = evaluate(turned(degrees))
    assert figures["mAP50"] == figures["mAP80"] == figures["mAP80_voc12"] == 100
    assert (figures["bow_accuracy"], figures["reversed_share"]) == (right, backwards)
    assert figures["median_heading_error_deg"] == pytest.approx(degrees)


def test_a_model_without_headings_shows_no_bow_figures():
    figures = evaluate(turned(0)[:, :5])
    assert figures["mAP50_95"] == 100
    assert "bow_accuracy" not in figures and "reversed_share" not in figures


def test_classes_can_be_merged_and_angles_zeroed():
    assert evaluate(FLEET, [1, 1, 0])["mAP50"] == 0
    assert evaluate(FLEET, [1, 1, 0], merge_classes=True)["mAP50"] == 100
    assert evaluate(turned(40))["mAP75"] == 0
    assert evaluate(turned(40), zero_angles=True)["mAP75"] == 100


def test_average_precision_by_hand():
    # A hit, a duplicate, a match with an ignored ship, a hit, and one ship missed: precision 1, then 2/3.
    ignored = [box(300, 300, 80, 14, 0)]
    predicted = found([FLEET[0], FLEET[0], ignored[0], FLEET[1]], [0.9, 0.8, 0.7, 0.6])
    scores = Scores([SceneResult(found(FLEET), found(ignored, labels=[-1]), predicted)], 1)
    assert scores.mean_ap(50) == pytest.approx(100 * (4 + 3 * 2 / 3) / 11, abs=1e-3)
    assert scores.mean_ap(50, "voc12") == pytest.approx(100 * (1 + 2 / 3) / 3, abs=1e-3)
    assert class_table(scores, ["a|b"]).splitlines()[2].replace(" ", "") == r"|a\|b|3|4|2|54.5|55.6|54.5|55.6|100.0|"


def test_no_predictions_score_zero_and_unknown_bows_are_left_out():
    assert Scores([SceneResult(found(FLEET), found([]), found([]))], 1).summary()["mAP50_voc12"] == 0
    truth = found([FLEET[0], [*FLEET[1][:5], 0]])
    assert Scores([SceneResult(truth, found([]), found([FLEET[0], turned(180)[1]]))], 1).bow_accuracy() == 100


def random_results(scenes):
    random, results = np.random.default_rng(0), []
    for _ in range(scenes):
        boxes = random.uniform((0, 0, 60, 15, 0, 1), (400, 400, 120, 30, 6.28, 1), (8, 6))
        truth = Detections.of(boxes, np.ones(8), random.integers(2, size=8))
        picks = random.integers(8, size=14)
        noisy = boxes[picks] + random.normal(0, (2, 2, 5, 2, 0.04, 0), (14, 6))
        results.append(SceneResult(truth[:7], truth[7:], Detections.of(noisy, random.random(14), truth.labels[picks])))
    return results


def test_weights_equal_repeating_scenes():
    first, second, _ = results = random_results(3)
    weighted = Scores(results, 2).mean_ap(70, "voc12", np.array([2.0, 1, 0]))
    assert weighted == pytest.approx(Scores([first, first, second], 2).mean_ap(70, "voc12"), abs=1e-3)


@needs_ops
@pytest.mark.parametrize(("iou", "rule"), [(50, "voc07"), (75, "voc12")])
def test_map_agrees_with_mmrotate(iou, rule):
    from mmrotate.evaluation import eval_rbbox_map

    results = random_results(25)
    predictions = [
        [np.column_stack([r.predicted.boxes[:, :5], r.predicted.scores])[r.predicted.labels == k] for k in (0, 1)]
        for r in results
    ]
    labels = [
        dict(
            bboxes=r.truth.boxes[:, :5],
            labels=r.truth.labels,
            bboxes_ignore=r.ignored.boxes[:, :5],
            labels_ignore=r.ignored.labels,
        )
        for r in results
    ]
    expected, _ = eval_rbbox_map(predictions, labels, iou_thr=iou / 100, use_07_metric=rule == "voc07", nproc=1)
    assert 0.1 < expected < 0.9
    assert Scores(results, 2).mean_ap(iou, rule) == pytest.approx(100 * expected, abs=1e-3)


def test_pictures_tell_right_bows_from_wrong_ones(tmp_path):
    truth = [box(100, y, 120, 26, 0) for y in (50, 90, 130)]
    result = SceneResult(found(truth), found([]), found([truth[0], box(100, 90, 120, 26, 180)]))
    picture = draw_result(write_image(tmp_path / "a.png"), result, ["ship"], 0.3)
    colours = ["#{:02x}{:02x}{:02x}".format(*picture.getpixel(at)) for at in ((120, 50), (90, 90), (120, 130))]
    assert colours == [drawing.GREEN, drawing.ORANGE, drawing.YELLOW]
