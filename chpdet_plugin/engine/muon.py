"""Muon (Jordan et al., 2024) for convolutional networks. torch's own takes only matrices, in bfloat16."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from mmrotate.registry import OPTIMIZERS
from torch import Tensor

MIN_SIDE = 16  # thinner weights are outputs or depthwise filters, which are no map between two spaces


def orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Each matrix with its singular values moved near 1, by five Newton-Schulz steps.

    Each step multiplies the matrix by a polynomial of its Gram matrix. Most weights are several times as wide as they
    are tall, so the steps are taken on the small Gram matrix alone, and their product is applied once. Gram matrices
    of one size go together, as a GPU's time goes on starting each operation.
    """
    wide = [matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in matrices]
    results: dict[int, Tensor] = {}
    for side in {len(matrix) for matrix in wide}:
        places = [place for place, matrix in enumerate(wide) if len(matrix) == side]
        whiteners = _whiteners(torch.stack([wide[place] @ wide[place].T for place in places]))
        results |= {place: whitener @ wide[place] for place, whitener in zip(places, whiteners, strict=True)}
    return [results[place] if wide[place] is one else results[place].T for place, one in enumerate(matrices)]


def _whiteners(grams: Tensor) -> Tensor:
    """For (N, S, S) Gram matrices, what their matrices are to be multiplied by."""
    squared_norms = grams.diagonal(dim1=1, dim2=2).sum(1).view(-1, 1, 1) + 1e-24
    grams = grams / squared_norms
    product = step = _newton_schulz_step(grams)
    for _ in range(4):
        grams = step @ grams @ step
        step = _newton_schulz_step(grams)
        product = step @ product
    return product * squared_norms.rsqrt()


def _newton_schulz_step(grams: Tensor) -> Tensor:
    step = torch.baddbmm(grams, grams, grams, beta=-4.775, alpha=2.0315)
    step.diagonal(dim1=1, dim2=2).add_(3.4445)
    return step


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Orthogonalised momentum for weight matrices, AdamW for the rest. Steps are sized to share one `lr`."""

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.01, momentum: float = 0.9) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay, betas=(momentum, 0.99), fused=True)
        self._step_supports_amp_scaling = False  # the gradient scaler must unscale before `step`

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        matrices = [
            (weight, group)
            for group in self.param_groups
            for weight in group["params"]
            if weight.grad is not None and weight.ndim > 1 and min(len(weight), weight[0].numel()) >= MIN_SIDE
        ]
        updates = orthogonalised([self._look_ahead(weight, group["betas"][0]) for weight, group in matrices])
        for (weight, group), update in zip(matrices, updates, strict=True):
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.add_(update.reshape(weight.shape), alpha=-0.2 * group["lr"] * max(update.shape) ** 0.5)
            weight.grad = None  # so that AdamW passes it by
        super().step()

    def _look_ahead(self, weight: Any, momentum: float) -> Tensor:
        """Updates the weight's velocity, and gives Nesterov's direction as a matrix."""
        state = self.state[weight]
        if not state:  # AdamW expects a step count in every state it loads
            state.update(step=torch.zeros(()), velocity=torch.zeros_like(weight))
        state["velocity"].lerp_(weight.grad, 1 - momentum)
        return weight.grad.lerp(state["velocity"], momentum).flatten(1)
