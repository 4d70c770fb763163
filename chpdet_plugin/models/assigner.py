"""Training targets. Everything here is in map cells, and all ships of a batch are handled at once."""

from dataclasses import dataclass

import torch
from mmrotate.registry import TASK_UTILS
from torch import Tensor

from chpdet_plugin.models.frames import to_bow, turned

MIN_SIGMA = 0.5  # of a Gaussian that follows the hull: narrower ones would miss every neighbouring cell
DENSE_REACH = 2  # in sigmas: how far from its centre a ship is regressed
CROWD = 4  # ships in one image


@dataclass
class ShipBatch:
    """The labels of a batch: `boxes` (N, 6) end in "bow known"; `images` says whose each is."""

    boxes: Tensor
    labels: Tensor
    images: Tensor

    def __getitem__(self, rows: Tensor) -> ShipBatch:
        return ShipBatch(self.boxes[rows], self.labels[rows], self.images[rows])


@dataclass
class Labels:
    """All that is known of a batch, in input pixels."""

    ships: ShipBatch
    ignored: ShipBatch
    unlabelled_below_px: Tensor  # (B,): in each image, a shorter ship may lack its label


@dataclass
class Targets:
    """Cells are rows of (image, x, y)."""

    centre_heatmap: Tensor  # (B, classes, H, W)
    centre_mask: Tensor  # (B, 1, H, W): False where a high score is not to be punished
    head_heatmap: Tensor  # (B, 1, H, W)
    head_mask: Tensor
    cells: Tensor  # (P, 3): where boxes are regressed
    boxes: Tensor  # (P, 6): each of those cells' ship
    weights: Tensor  # (P,): for each ship they sum to its image's weight
    head_cells: Tensor  # (Q, 3)
    head_offsets: Tensor  # (Q, 2)
    image_weights: Tensor  # (B, 1, 1, 1)


def gaussian_radius(sizes: Tensor) -> Tensor:
    """CenterNet's radius at overlap 0.7.

    CenterNet solves the quadratic for it wrongly. The formula is kept, as the right one is reported to score worse.
    """
    whole = sizes.ceil()
    total = whole.sum(-1)
    return (0.49 * total**2 + 0.84 * whole.prod(-1)).sqrt() - 0.7 * total


def rotated_radii(sizes: Tensor) -> Tensor:
    """The paper's radii along and across the hull, from (N, 2) lengths and beams."""
    return (1.2 * gaussian_radius(sizes)[:, None] * (sizes / sizes.flip(-1)) ** 0.25).ceil()


def round_radii(sizes: Tensor) -> Tensor:
    return gaussian_radius(sizes).floor()[:, None].expand(-1, 2)


def sigmas_of(radii: Tensor) -> Tensor:
    return (2 * radii + 1) / 6


def inside(points: Tensor, height: int, width: int) -> Tensor:
    return (points >= 0).all(-1) & (points[..., 0] < width) & (points[..., 1] < height)


def gaussian_cells(
    points: Tensor, sigmas: Tensor, angles: Tensor, shape: tuple[int, int], reach: float = 3
) -> tuple[Tensor, Tensor, Tensor]:
    """The point, the (x, y) and the value of each map cell within `reach` sigmas of a point's cell."""
    # Each point has a window of its own size, or one tanker would set the cost of every boat in the batch.
    radii = (reach * sigmas.norm(dim=-1)).long()
    sides = 2 * radii + 1
    owners = torch.repeat_interleave(sides**2)
    taps = torch.arange(len(owners), device=points.device) - ((sides**2).cumsum(0) - sides**2)[owners]
    steps = torch.stack([taps // sides[owners], taps % sides[owners]], dim=1) - radii[owners, None]
    distances = turned(steps.float(), -angles[owners]) / sigmas[owners]
    cells = points.floor().long()[owners] + steps
    rows = (distances.abs() <= reach).all(-1) & inside(cells, *shape)
    return owners[rows], cells[rows], (-0.5 * distances[rows].square().sum(-1)).exp()


def draw_gaussians(
    points: Tensor, sigmas: Tensor, angles: Tensor, planes: Tensor, shape: tuple[int, int, int, int]
) -> Tensor:
    """A (B, C, H, W) heatmap, merged by maximum. `planes` is image * C + channel for each point."""
    height, width = shape[2:]
    owners, cells, values = gaussian_cells(points, sigmas, angles, (height, width))
    flat = (planes[owners] * height + cells[:, 1]) * width + cells[:, 0]
    return points.new_zeros(shape).flatten().scatter_reduce_(0, flat, values, "amax").view(shape)


@TASK_UTILS.register_module()
class RotatedGaussianAssigner:
    """Turns ships into heatmaps and regression targets. The defaults are the paper's.

    Args:
        rotated: Stretch the centre Gaussian along the hull. Otherwise it is round, as in CenterNet.
        sigma_ratios: Sigmas of the centre Gaussian as shares of length and beam, for the paper's rule.
        dense_ratios: Regress boxes from every cell under a Gaussian with these shares of length and beam,
            rather than from the centre cell alone. This learns in far fewer steps.
        crowd_power: An image with k times `CROWD` ships weighs k ** -power, or marinas would drown out the rest.
    """

    def __init__(
        self,
        rotated: bool = True,
        sigma_ratios: tuple[float, float] | None = None,
        dense_ratios: tuple[float, float] | None = None,
        crowd_power: float = 0,
    ) -> None:
        self.rotated, self.sigma_ratios, self.dense_ratios = rotated, sigma_ratios, dense_ratios
        self.crowd_power = crowd_power

    def assign(self, ships: ShipBatch, ignored: ShipBatch, shape: tuple[int, int, int, int]) -> Targets:
        """Targets for a (B, classes, H, W) heatmap. Ships whose centre is off the map are dropped."""
        batch, classes, height, width = shape
        one_plane = (batch, 1, height, width)
        ships = ships[inside(ships.boxes[:, :2], height, width)]
        bow_known = ships.boxes[:, 5] > 0
        directed = ships[bow_known]
        heads = directed.boxes[:, :2] + to_bow(directed.boxes)
        on_map = inside(heads, height, width)
        directed, heads = directed[on_map], heads[on_map]
        head_heatmap = _draw_heads(directed, heads, one_plane)
        centre_heatmap = self._draw_centres(ships, ships.images * classes + ships.labels, shape)

        head_mask = torch.ones_like(head_heatmap, dtype=torch.bool)
        for unsure in (ships[~bow_known], ignored):
            for end in (1, -1) if len(unsure.boxes) else ():
                head_mask &= _draw_heads(unsure, unsure.boxes[:, :2] + end * to_bow(unsure.boxes), one_plane) == 0
        owners, cells, weights = self._regression_cells(ships, (height, width))
        image_weights = (ships.images.bincount(minlength=batch) / CROWD).clamp(min=1) ** -self.crowd_power
        return Targets(
            centre_heatmap=centre_heatmap,
            centre_mask=self._draw_centres(ignored, ignored.images, one_plane) == 0,
            head_heatmap=head_heatmap,
            head_mask=head_mask,
            cells=torch.cat([ships.images[owners, None], cells], dim=1),
            boxes=ships.boxes[owners],
            weights=weights * image_weights[ships.images[owners]],
            head_cells=torch.cat([directed.images[:, None], heads.long()], dim=1),
            head_offsets=heads.frac(),
            image_weights=image_weights.view(-1, 1, 1, 1),
        )

    def _draw_centres(self, ships: ShipBatch, planes: Tensor, shape: tuple[int, int, int, int]) -> Tensor:
        sizes = ships.boxes[:, 2:4]
        if self.sigma_ratios:
            sigmas = (sizes * sizes.new_tensor(self.sigma_ratios)).clamp(min=MIN_SIGMA)
            if not self.rotated:  # a circle of the same area
                sigmas = sigmas.prod(-1, keepdim=True).sqrt().expand(-1, 2)
        else:
            sigmas = sigmas_of(rotated_radii(sizes) if self.rotated else round_radii(sizes))
        return draw_gaussians(ships.boxes[:, :2], sigmas, ships.boxes[:, 4] * self.rotated, planes, shape)

    def _regression_cells(self, ships: ShipBatch, shape: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
        boxes = ships.boxes
        if not self.dense_ratios:
            return (torch.arange(len(boxes), device=boxes.device), boxes[:, :2].long(), torch.ones_like(boxes[:, 0]))
        sigmas = (boxes[:, 2:4] * boxes.new_tensor(self.dense_ratios)).clamp(min=MIN_SIGMA)
        owners, cells, values = gaussian_cells(boxes[:, :2], sigmas, boxes[:, 4], shape, DENSE_REACH)
        return owners, cells, values / values.new_zeros(len(boxes)).index_add_(0, owners, values)[owners]


def _draw_heads(ships: ShipBatch, points: Tensor, shape: tuple[int, int, int, int]) -> Tensor:
    sigmas = sigmas_of(round_radii(ships.boxes[:, 2:4]))
    return draw_gaussians(points, sigmas, torch.zeros_like(points[:, 0]), ships.images, shape)
