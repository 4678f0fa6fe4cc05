"""Adam on the logarithm of each weight's size."""

import math
from collections.abc import Callable

import torch
from torch.optim.optimizer import Optimizer, ParamsT

from spikefuse.arguments import require_real
from spikefuse.errors import InputError


class ExponentiatedAdam(Optimizer):
    """Multiplies each weight by exp(-sign(weight) * Adam's step). So `lr` is a relative change,
    no weight changes its sign, and a weight of zero stays zero."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.005,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-11,
    ) -> None:
        if require_real("lr", lr) < 0 or require_real("eps", eps) <= 0:
            raise InputError(f"`lr` must be at least 0 and `eps` above 0, not {lr} and {eps}")
        if len(betas) != 2 or not all(0 <= require_real("betas", beta) < 1 for beta in betas):
            raise InputError(f"`betas` are two numbers from 0 to below 1, not {betas}")
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps})

    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for weights in group["params"]:
                    if weights.grad is not None:
                        self._update(weights, group["lr"], group["betas"], group["eps"])
        return loss

    def _update(
        self, weights: torch.Tensor, lr: float, betas: tuple[float, float], eps: float
    ) -> None:
        state, gradient, (beta_1, beta_2) = self.state[weights], weights.grad, betas
        if not state:
            state.update(step=0, mean=torch.zeros_like(weights), square=torch.zeros_like(weights))
        state["step"] += 1
        state["mean"].lerp_(gradient, 1 - beta_1)
        state["square"].mul_(beta_2).addcmul_(gradient, gradient, value=1 - beta_2)
        rate = lr * math.sqrt(1 - beta_2 ** state["step"]) / (1 - beta_1 ** state["step"])
        exponent = state["mean"] / state["square"].sqrt().add_(eps)
        weights.mul_(exponent.mul_(weights.sign()).mul_(-rate).exp_())
