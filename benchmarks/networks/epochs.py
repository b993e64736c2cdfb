"""Five epochs of each network that reads pairs."""

from importlib.util import find_spec
from itertools import islice

from recbench import registry
from recbench.common.torch_library import ready_device

from ..cases import LASTFM, Case


class Epochs(Case):
    params = (["lightgcn", "mult-vae"],)
    param_names = ("model",)

    def setup(self, model):
        self.open(LASTFM)
        if find_spec("torch") is None:
            raise NotImplementedError("torch is not installed")
        ready_device("cpu")

    def time_epochs(self, model):
        list(islice(registry.models.get(model)().iterate(self.train, self.context), 5))
