"""Counts what a network holds in one step, without allocating it."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from recbench.common.generators import seeded_generators
from recbench.common.torch_library import import_torch, ready_device
from recbench.data.training import Training

if TYPE_CHECKING:
    from recbench.models.networks.torch_model import TorchModel


def counted_sizes(model: "TorchModel", train: Training) -> tuple[int, int]:
    """The numbers in the weights, and those in the tensors of one step."""
    ready_device("cpu")
    torch, weights, kept = import_torch(), 0, dict[int, Any]()

    def keep(tensor: Any) -> Any:
        whole = tensor if tensor._base is None else tensor._base
        if not isinstance(whole, torch.nn.Parameter):
            kept[id(whole)] = whole
        return tensor

    # Code that looks at values fails on `meta`. A true fault shows again in the fit.
    with seeded_generators(0), suppress(Exception):
        with torch.device("meta"):
            network = model.build(train)
        weights = sum(weight.numel() for weight in network.parameters())
        batch = next(iter(model.batches(train, np.random.default_rng(0))))
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            model.batch_loss(network.to("meta"), replace(batch, device="meta"))
    sizes = [tensor.numel() for tensor in kept.values()]
    return weights, sum(sizes) + 2 * max(sizes, default=0)  # gradients flow into and out of each
