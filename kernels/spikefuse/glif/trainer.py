"""One optimizer step with mixed precision and sign constraints."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from spikefuse.arguments import require_instance, require_positive
from spikefuse.errors import InputError
from spikefuse.glif.model import Model


class Trainer:
    """`model` is a `Model` or a module that holds some, already on its device. Loss scaling is on
    exactly when `dtype` is float16; `scaler` is torch's own, with its `state_dict`."""

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        dtype: torch.dtype = torch.float32,
        *,
        initial_scale: float = 2.0**15,
    ) -> None:
        require_instance("model", model, nn.Module)
        require_instance("optimizer", optimizer, torch.optim.Optimizer)
        if dtype not in (torch.float32, torch.float16, torch.bfloat16):
            raise InputError(
                f"`dtype` is torch.float32, torch.float16 or torch.bfloat16, not {dtype!r:.60}"
            )
        self._models = [part for part in model.modules() if isinstance(part, Model)]
        if not self._models:
            raise InputError("`model` neither is nor holds a spikefuse.glif.Model")
        self.optimizer, self.dtype = optimizer, dtype
        self._device_type = self._models[0].recurrent_weights.device.type
        self.scaler = torch.amp.GradScaler(
            self._device_type,
            require_positive("initial_scale", initial_scale),
            enabled=dtype == torch.float16,
        )

    def step(self, compute_loss: Callable[[], Tensor]) -> Tensor:
        """Returns the loss from before the update. In float16, a step whose gradients overflow
        changes no weight, and halves the scale."""
        if (now := self._models[0].recurrent_weights.device.type) != self._device_type:
            raise InputError(f"the model has moved to {now}; make the Trainer after moving it")
        self.optimizer.zero_grad()
        with torch.autocast(self._device_type, self.dtype, enabled=self.dtype != torch.float32):
            loss = compute_loss()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        for model in self._models:
            model.constrain_signs()
        return loss.detach()
