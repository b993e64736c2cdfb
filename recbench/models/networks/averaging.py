"""A moving average of a network's weights, which evens out the noise of the latest batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

_UPDATES_PER_SPAN = 8  # each is a pass over all weights, and more would change little


class MovingAverage:
    """It spans a fixed share of the steps so far, so it suits a short fit as well as a long one.

    `torch.optim.swa_utils` has a fixed span, and copies the network, which a sparse graph forbids.
    """

    def __init__(self, network: "Module", share: float) -> None:
        self._share, self._weights = share, list(network.parameters())
        self.means: list[Tensor] = [w.detach().clone() for w in self._weights] if share else []
        self.step = 0  # the last that is in the means

    def update(self, step: int, *, is_last: bool = False) -> None:
        span, passed = self._share * self.step, step - self.step
        if passed and (is_last or passed * _UPDATES_PER_SPAN >= span):
            for mean, weight in zip(self.means, self._weights, strict=False):
                mean.lerp_(weight.detach(), passed / (span + passed))
            self.step = step

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The network has copies of the means for a while, which no later step changes."""
        own = [weight.data for weight in self._weights]
        for weight, mean in zip(self._weights, self.means or own, strict=True):
            weight.data = mean.clone()
        try:
            yield
        finally:
            for weight, data in zip(self._weights, own, strict=True):
                weight.data = data
