"""Trains the network of a `TorchModel`, an epoch at a time."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from recbench.common.generators import seed_generators
from recbench.data.training import Training
from recbench.models.model import Context
from recbench.models.networks.averaging import MovingAverage
from recbench.predictors.network import dense_weights, torch_threads
from recbench.predictors.predictor import Predictor

if TYPE_CHECKING:
    from recbench.models.networks.torch_model import TorchModel


class Epochs:
    """A network with its optimiser, from where `context.state` left them."""

    def __init__(self, model: "TorchModel", train: Training, context: Context) -> None:
        self._model, self._train, self._context = model, train, context
        seed_generators(context.seed)
        self._network = model.build(train).to(context.device)
        self._optimizer = model.optimizer(self._network)
        self._rates = [group["lr"] for group in self._optimizer.param_groups]
        self._average = MovingAverage(self._network, model.averaging)
        self._epoch = self._step = 0
        if context.state:
            self._resume(context.state)

    def take(self) -> None:
        """One pass over the model's batches."""
        model, context = self._model, self._context
        # Each epoch has its own seed, so a resumed fit draws the same numbers on any device.
        generator = np.random.default_rng([context.seed, self._epoch])
        seed_generators(int(generator.integers(2**32)))
        self._network.train()
        total, first = 0.0, self._step
        with torch_threads(context.workers):
            for batch in model.batches(self._train, generator):
                total += self._learn(replace(batch, step=self._step, device=context.device))
            self._average.update(self._step, is_last=True)
        self._optimizer.zero_grad()
        self._epoch += 1
        context.log(loss=float(total) / max(1, self._step - first))
        context.state.update(self._state())

    def predictor(self) -> Predictor:
        import torch

        self._network.eval()
        with torch_threads(self._context.workers), torch.no_grad(), self._average.applied():
            return self._model.predictor(self._network, self._train, self._context)

    def _learn(self, batch: Any) -> Any:
        factor = self._model.schedule(self._step, self._epoch)
        for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * factor
        self._optimizer.zero_grad()
        loss = self._model.batch_loss(self._network, batch)
        if getattr(loss, "shape", None) != ():
            given = f"shape {tuple(loss.shape)}" if hasattr(loss, "shape") else type(loss).__name__
            raise TypeError(
                f"{type(self._model).__name__}.batch_loss must give a tensor of one number, such "
                f"as the mean over the batch, and not {given}"
            )
        loss.backward()
        self._optimizer.step()
        self._step += 1
        self._average.update(self._step)
        return loss.detach()

    def _state(self) -> dict[str, Any]:
        return {
            "epoch": self._epoch,
            "step": self._step,
            "weights": dense_weights(self._network),
            "optimizer": self._optimizer.state_dict(),
            "means": self._average.means,
        }

    def _resume(self, state: dict[str, Any]) -> None:
        self._epoch = state["epoch"]
        self._step = self._average.step = state["step"]
        self._network.load_state_dict(state["weights"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])
        self._average.means = [mean.to(self._context.device) for mean in state["means"]]
