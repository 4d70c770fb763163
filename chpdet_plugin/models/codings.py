"""How a box is written into the branches read at a cell: each coding's losses beside its decoding.

`values` maps a branch's name to its (P, channels) outputs, and `cells` are their (P, 2) x and y. Units are
map cells. Decoded boxes are (P, 5), as in `geometry`.
"""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from mmrotate.registry import TASK_UTILS
from torch import Tensor

from chpdet_plugin.models.frames import direction_of, to_bow, unit_vectors
from chpdet_plugin.models.losses import box_error, l1

Values = dict[str, Tensor]


class Coding(ABC):
    branches: dict[str, int]  # name: channels
    loss_weights: dict[str, float]  # by the names that `errors` gives
    directed = True  # its angle points at the bow
    snaps_to_heads = False  # a decoded bow moves to the nearest peak of the head heatmap

    @abstractmethod
    def errors(self, values: Values, cells: Tensor, boxes: Tensor) -> Values:
        """Each loss term at each cell, (P,), against (P, 6) true boxes."""

    @abstractmethod
    def decode(self, values: Values, cells: Tensor) -> Tensor: ...


def _head_error(predicted: Tensor, to_head: Tensor, bow_known: Tensor) -> Tensor:
    """Where the bow is unknown, either end will do."""
    bow, stern = l1(predicted, to_head), l1(predicted, -to_head)
    return torch.where(bow_known, bow, torch.minimum(bow, stern))


class _CentreCellCoding(Coding):
    """CenterNet's offset and size. The size branch holds (beam, length), as in the paper."""

    def errors(self, values: Values, cells: Tensor, boxes: Tensor) -> Values:
        return {
            "offset": l1(values["offset"], boxes[:, :2] - cells),
            "size": l1(values["size"], boxes[:, 2:4].flip(-1)),
        }

    @staticmethod
    def _boxes(values: Values, cells: Tensor, angle: Tensor) -> Tensor:
        beam, length = values["size"].clamp(min=0.1).split(1, dim=1)
        return torch.cat([cells + values["offset"], length, beam, angle[:, None]], dim=1)


@TASK_UTILS.register_module()
class HeadPointCoding(_CentreCellCoding):
    """The paper's: the heading is the line from the centre to a regressed head point."""

    snaps_to_heads = True

    def __init__(self) -> None:
        self.branches = {"offset": 2, "size": 2, "head": 2}
        self.loss_weights = {"offset": 1, "size": 0.1, "head": 1}

    def errors(self, values: Values, cells: Tensor, boxes: Tensor) -> Values:
        to_centre = boxes[:, :2] - cells
        head = _head_error(values["head"] - to_centre, to_bow(boxes), boxes[:, 5] > 0)
        return super().errors(values, cells, boxes) | {"head": head}

    def decode(self, values: Values, cells: Tensor) -> Tensor:
        return self._boxes(values, cells, direction_of(values["head"] - values["offset"]))


@TASK_UTILS.register_module()
class AngleCoding(_CentreCellCoding):
    """CenterNet-Rbb, the paper's baseline: the axis in degrees, 0 to 180, and no bow."""

    directed = False

    def __init__(self) -> None:
        self.branches = {"offset": 2, "size": 2, "angle": 1}
        self.loss_weights = {"offset": 1, "size": 0.1, "angle": 0.1}

    def errors(self, values: Values, cells: Tensor, boxes: Tensor) -> Values:
        return super().errors(values, cells, boxes) | {"angle": l1(values["angle"], boxes[:, 4:5].rad2deg() % 180)}

    def decode(self, values: Values, cells: Tensor) -> Tensor:
        return self._boxes(values, cells, values["angle"][:, 0] * (torch.pi / 180))


@TASK_UTILS.register_module()
class DenseCoding(Coding):
    """For many cells per hull: the way to the centre, log sizes, the axis and the bow's side.

    The axis, as (cos 2a, sin 2a), is learned long before bow can be told from stern, so the two are apart.
    """

    TYPICAL_LOG_SIZES = (3.0, 1.3)  # untrained outputs are near zero, so they start as a typical ship

    def __init__(self) -> None:
        self.branches = {"box": 8}
        self.loss_weights = {"box": 1, "axis": 2, "bow": 0.5}

    def _parts(self, values: Values, cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        to_centre, log_sizes, axis, bow = values["box"].split(2, dim=1)
        return cells + 0.5 + 2 * to_centre, log_sizes + cells.new_tensor(self.TYPICAL_LOG_SIZES), axis, bow

    def errors(self, values: Values, cells: Tensor, boxes: Tensor) -> Values:
        centres, log_sizes, axis, bow = self._parts(values, cells)
        return {
            "box": box_error(centres, log_sizes, boxes),
            "axis": l1(axis, unit_vectors(2 * boxes[:, 4])),
            **self._bow_errors(bow, boxes),
        }

    def _bow_errors(self, towards_bow: Tensor, boxes: Tensor) -> Values:
        return {"bow": F.softplus(-(towards_bow * unit_vectors(boxes[:, 4])).sum(-1)) * boxes[:, 5]}

    def decode(self, values: Values, cells: Tensor) -> Tensor:
        centres, log_sizes, axis, bow = self._parts(values, cells)
        angle = direction_of(axis) / 2
        angle = angle + torch.pi * ((bow * unit_vectors(angle)).sum(-1) < 0)
        return torch.cat([centres, log_sizes.clamp(-2, 7).exp(), angle[:, None]], dim=1)


@TASK_UTILS.register_module()
class AxisFirstCoding(DenseCoding):
    """The paper's head point, in units of the ship's half length, beside a branch for the axis.

    Until the network can tell bow from stern, its head point stays near the centre and says nothing of the hull's
    direction. So the axis sets the line, and the head point only chooses the end before it is snapped.
    """

    snaps_to_heads = True

    def __init__(self) -> None:
        self.branches = {"offset": 2, "size": 2, "axis": 2, "head": 2}
        self.loss_weights = {"box": 1, "axis": 2, "head": 4}

    def _parts(self, values: Values, cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return super()._parts({"box": torch.cat([values[name] for name in self.branches], dim=1)}, cells)

    def _bow_errors(self, towards_bow: Tensor, boxes: Tensor) -> Values:
        return {"head": _head_error(towards_bow, unit_vectors(boxes[:, 4]), boxes[:, 5] > 0)}


CODINGS: dict[str, type[Coding]] = {
    "head_point": HeadPointCoding,
    "axis_first": AxisFirstCoding,
    "angle": AngleCoding,
    "dense": DenseCoding,
}
