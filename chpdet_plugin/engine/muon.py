"""Muon (Jordan et al., 2024) for convolutional networks. torch's own takes only matrices, in bfloat16."""

from collections.abc import Iterable
from typing import Any

import torch
from mmrotate.registry import OPTIMIZERS
from torch import Tensor

MIN_SIDE = 16  # thinner weights are outputs or depthwise filters, which are no map between two spaces


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values moved near 1, by five Newton-Schulz steps.

    Each step multiplies the matrix by a polynomial of its Gram matrix. Most weights are several times as wide as they
    are tall, so the steps are taken on the small Gram matrix alone, and their product is applied once.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    product = step = _newton_schulz_step(gram)
    for _ in range(4):
        gram = step @ gram @ step
        step = _newton_schulz_step(gram)
        product = step @ product
    return product @ matrix


def _newton_schulz_step(gram: Tensor) -> Tensor:
    step = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    step.diagonal().add_(3.4445)
    return step


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Orthogonalised momentum for weight matrices, AdamW for the rest. Steps are sized to share one `lr`."""

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float = 0.01, momentum: float = 0.9) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay, betas=(momentum, 0.99), fused=True)
        self._step_supports_amp_scaling = False  # the gradient scaler must unscale before `step`

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            momentum = group["betas"][0]
            for weight in group["params"]:
                if weight.grad is None or min(len(weight), weight[0].numel()) < MIN_SIDE:
                    continue
                state = self.state[weight]
                if not state:  # AdamW expects a step count in every state it loads
                    state.update(step=torch.zeros(()), velocity=torch.zeros_like(weight))
                state["velocity"].lerp_(weight.grad, 1 - momentum)
                update = orthogonalised(weight.grad.lerp(state["velocity"], momentum).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-0.2 * group["lr"] * max(update.shape) ** 0.5)
                weight.grad = None  # so that AdamW passes it by
        super().step()
