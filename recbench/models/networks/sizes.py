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
    torch, weights, kept = import_torch(), dict[int, Any](), dict[int, Any]()

    def note(module: Any, name: str, weight: Any) -> None:
        weights[id(weight)] = weight

    def keep(tensor: Any) -> Any:
        whole = tensor if tensor._base is None else tensor._base
        if not isinstance(whole, torch.nn.Parameter):
            kept[id(whole)] = whole
        return tensor

    # Code that looks at values fails on `meta`, so what has been seen until then must do.
    # A true fault shows again in the fit.
    with seeded_generators(0), suppress(Exception):
        registering = torch.nn.modules.module.register_module_parameter_registration_hook
        with torch.device("meta"), registering(note):
            network = model.build(train)
        batch = next(iter(model.batches(train, np.random.default_rng(0))))
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            model.batch_loss(network.to("meta"), replace(batch, device="meta"))
    sizes = [tensor.numel() for tensor in kept.values()]
    step = sum(sizes) + 2 * max(sizes, default=0)  # gradients flow into and out of each
    return sum(weight.numel() for weight in weights.values()), step
