"""`TorchModel`: batches, fold-in, saving, checkpoints, memory, devices and mistakes."""

import random
from dataclasses import replace
from itertools import islice
from typing import ClassVar

import numpy as np
import pytest

import recbench
from recbench import Batch, InputError, RunError, Sequences
from recbench.blocks.engine import Engine
from recbench.models.networks.averaging import MovingAverage
from recbench.saved.checkpoints import read_checkpoint, write_checkpoint
from recbench.testing import sample_training

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow  # loading PyTorch takes seconds

TRAIN = sample_training(1, 1)
USERS = np.arange(TRAIN.shape[0])
SHORT = {"max_steps": 3, "metric": False}


class Autoencoder(recbench.TorchModel):
    width: int = 4
    has_graph: bool = True  # which the device `meta` cannot make
    batch_size: int = 3
    averaging: float = 0.5

    def build(self, train):
        n, nn = train.shape[1], torch.nn
        layers = nn.Dropout(0.2), nn.Linear(n, self.width), nn.LayerNorm(self.width)
        network = nn.Sequential(*layers, nn.Linear(self.width, n))
        if self.has_graph:
            network.register_buffer("graph", torch.eye(2).to_sparse())
        network.shift = np.random.rand()  # noqa: NPY002
        return network

    def batch_loss(self, network, batch):
        x = batch.dense()
        return -(network(x).log_softmax(1) * x).sum() * random.random() / (1 + batch.step)

    def scores(self, network, batch):
        return network(batch.dense()) + network.shift

    def schedule(self, step, epoch):
        return 0.9**step


class Factors(recbench.TorchModel):
    batch_of: ClassVar[str] = "pairs"

    def build(self, train):
        return torch.nn.ModuleList(torch.nn.Embedding(n, 3) for n in train.shape)

    def batch_loss(self, network, batch):
        return torch.nn.functional.cross_entropy(self.scores(network, batch), batch.items)

    def scores(self, network, batch):
        return network[0](batch.users) @ network[1].weight.T

    def embeddings(self, network):
        return {"user": network[0].weight, "item": network[1].weight}


def fitted(model, epochs=2, context=None):
    return list(islice(model.iterate(TRAIN, context or recbench.Context(3)), epochs))[-1]()


def test_a_batch_gives_its_rows_in_each_form():
    batch = Batch(Sequences(np.array([0, 3, 4]), np.array([2, 0, 2, 1], np.int32), 4))
    assert (batch.starts.tolist(), batch.rows.tolist()) == ([0, 3], [0, 0, 0, 1])
    assert batch.dense().tolist() == [[1, 0, 1, 0], [0, 1, 0, 0]]
    assert batch.padded().tolist() == [[2, 0, 2], [4, 4, 1]]
    elsewhere = replace(batch, user_numbers=np.arange(2), device="meta")
    tensors = elsewhere.users, elsewhere.lengths, elsewhere.dense(), elsewhere.padded()
    assert all(tensor.is_meta for tensor in tensors)


@pytest.mark.parametrize("model", [Autoencoder(), Factors(batch_size=7)])
def test_an_epoch_holds_each_training_pair_once(model):
    batches = list(model.batches(TRAIN, np.random.default_rng(0)))
    pairs = [pair for b in batches for pair in torch.stack([b.users[b.rows], b.items], 1).tolist()]
    assert sorted(pairs) == np.stack([TRAIN.rows.user, TRAIN.rows.item], 1).tolist() != pairs
    assert max(map(len, batches)) == model.batch_size


def test_histories_fold_in_unless_the_network_scores_by_user():
    predictor = fitted(Autoencoder())
    scores = predictor.score_users(USERS)
    folded = predictor.fold_in(TRAIN.matrix()[::-1])
    assert np.allclose(folded.score_users(USERS), scores[::-1])
    users, items = np.array([5, 0, 5, 2]), np.array([1, 3, 0, 3])
    assert np.allclose(predictor.predict(users, items), scores[users, items])
    assert fitted(Factors()).fold_in(TRAIN.matrix()) is None

    class Mistaken(Factors):
        folds_in: ClassVar[bool] = True

    with pytest.raises(InputError, match="set `folds_in = False`"):
        fitted(Mistaken()).fold_in(TRAIN.matrix()).score_users(USERS)


def test_a_checkpoint_resumes_bit_for_bit_and_later_steps_leave_a_predictor_alone(tmp_path):
    model, context = Autoencoder(), recbench.Context(3)
    steps = model.iterate(TRAIN, context)
    early = [next(steps)() for _ in range(2)][-1]
    write_checkpoint(tmp_path / "state", {"own": context.state, "predictor": early})
    unbroken = [next(steps)() for _ in range(2)][-1].score_users(USERS)
    saved = read_checkpoint(tmp_path / "state")
    resumed = fitted(model, 2, recbench.Context(3, state=saved["own"]))
    assert np.array_equal(resumed.score_users(USERS), unbroken)
    assert np.array_equal(saved["predictor"].score_users(USERS), early.score_users(USERS))
    assert not np.allclose(early.score_users(USERS), unbroken)


def test_an_average_over_all_steps_is_their_mean():
    network = torch.nn.Linear(1, 1, bias=False)
    average = MovingAverage(network, share=1)
    for step, value in enumerate([4.0, 1.0, 7.0], 1):
        network.weight.data.fill_(value)
        average.update(step)
    with average.applied():
        assert network.weight.item() == pytest.approx(4)
    assert network.weight.item() == 7


def test_threads_follow_the_workers_and_are_given_back():
    seen, before = set(), torch.get_num_threads()

    class Watching(Autoencoder):
        def batch_loss(self, network, batch):
            seen.add(torch.get_num_threads())
            return super().batch_loss(network, batch)

    fitted(Watching(), 1, recbench.Context(engine=Engine(before + 1)))
    assert (seen, torch.get_num_threads()) == ({before + 1}, before)


def test_a_saved_network_opens_unless_its_code_has_changed(tmp_path, monkeypatch):
    model = recbench.fit(Factors, "toy", stop=SHORT)
    model.save(tmp_path / "model")
    opened = recbench.load_model(tmp_path / "model").predictor
    assert np.array_equal(opened.score_users(USERS[:4]), model.predictor.score_users(USERS[:4]))
    assert opened.embeddings()["item"].shape == (5, 3)
    monkeypatch.setattr(Factors, "build", lambda self, train: torch.nn.Linear(1, 1))
    with pytest.raises(InputError, match="no longer gives the network that was saved"):
        recbench.load_model(tmp_path / "model").predictor.score_users(USERS[:4])


class Downloading(Factors):
    hf_token: str = ""


def test_a_saved_network_holds_no_secret_parameter(tmp_path):
    recbench.fit(Downloading(hf_token="opensesame"), "toy", stop=SHORT).save(tmp_path / "model")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files and not [path.name for path in files if b"opensesame" in path.read_bytes()]
    assert recbench.load_model(tmp_path / "model").predictor.model.hf_token == "<removed>"


@pytest.mark.parametrize("stop", [{"max_steps": 5}, {"max_steps": 5, "metric": False}])
def test_a_loss_that_turns_nan_is_divergence_even_after_a_good_epoch(stop):
    class Exploding(Factors):
        def batch_loss(self, network, batch):
            return super().batch_loss(network, batch) * (np.nan if batch.step == 2 else 1)

    with pytest.raises(RunError, match="diverged"):
        recbench.fit(Exploding, "toy", stop=stop)


def test_a_network_that_is_too_large_is_refused_without_being_allocated():
    weights, step = Autoencoder(width=1000, has_graph=False).sizes(TRAIN)
    assert weights == 2 * 12 * 1000 + 3 * 1000 + 12
    assert 3 * 1000 * 2 < step < 3 * 1000 * 5
    with pytest.raises(InputError, match=r"too little.*lower `batch_size`"):
        recbench.fit(Autoencoder, "toy", width=10**11, memory="2G")


def test_a_missing_device_is_refused():
    missing = "mps" if torch.cuda.is_available() else "cuda"
    with pytest.raises(InputError, match=f"--device {missing}: .* no such device"):
        recbench.fit("popularity", "no such file", device=missing)
    with pytest.raises(InputError, match="unknown device 'cdua'; did you mean 'cuda'"):
        recbench.fit("popularity", "toy", device="cdua")


@pytest.mark.parametrize(
    ("method", "message"),
    [("batch_loss", r"one number.*not shape \(2,\)"), ("scores", r"\(9, 12\), and not \(2,\)")],
)
def test_a_result_of_the_wrong_shape_is_named(monkeypatch, method, message):
    monkeypatch.setattr(Autoencoder, method, lambda *_: torch.zeros(2))
    monkeypatch.setattr(Autoencoder, "folds_in", False)
    with pytest.raises((TypeError, ValueError), match=message):
        fitted(Autoencoder()).score_users(USERS)
