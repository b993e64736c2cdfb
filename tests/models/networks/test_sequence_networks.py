"""sasrec and gru4rec against plain padded versions, and from end to end."""

import tracemalloc
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recbench
from recbench.common.errors import InputError
from recbench.data.sequences import Sequences
from recbench.models.networks.gru4rec import GRU4Rec
from recbench.models.networks.sasrec import SASRec
from recbench.models.networks.sequence_batches import next_item_batches
from recbench.predictors.network_batch import Batch

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow  # loading PyTorch takes seconds
F = torch.nn.functional

N_ITEMS, RANK = 15, 6
MODELS = {
    "sasrec": SASRec(rank=RANK, layers=2, heads=2, max_length=8, batch_size=99),
    "gru4rec": GRU4Rec(rank=RANK, layers=2, max_length=8, batch_size=99),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def packed(rows, n_items=N_ITEMS):
    starts = np.cumsum([0, *map(len, rows)])
    return Sequences(starts, np.concatenate(rows).astype(np.int32), n_items)


def drawn(lengths, seed=0):
    generator = np.random.default_rng(seed)
    return [generator.integers(N_ITEMS, size=length) for length in lengths]


def training(rows):
    pairs = {(user, item) for user, row in enumerate(rows) for item in set(row.tolist())}
    return SimpleNamespace(sequences=packed(rows), rows=pairs, shape=(len(rows), N_ITEMS))


def built(model, rows):
    torch.manual_seed(0)
    return model.build(training(rows)).double().eval()


def states(network, rows):
    batch = Batch(packed(rows))
    flat = network.encoder(network.items[batch.items], batch.sequences.lengths)
    return flat.split(batch.lengths.tolist())


def padded_states(model, network, rows):
    """Rows × positions × rank, by the papers' formulas."""
    table = torch.nn.utils.rnn.pad_sequence(list(map(torch.as_tensor, rows)), batch_first=True)
    encoder, x, length = network.encoder, network.items[table] * RANK**0.5, table.shape[1]
    if isinstance(model, GRU4Rec):
        return encoder.gru(x.transpose(0, 1))[0].transpose(0, 1)
    x = x + encoder.positions[:length]
    is_later = torch.ones(length, length).triu(1).bool()
    for block in encoder.blocks:
        heads, parts = [], (part.chunk(model.heads, -1) for part in block.project(x).chunk(3, -1))
        for query, key, value in zip(*parts, strict=True):
            affinities = query @ key.mT / key.shape[-1] ** 0.5
            heads.append(affinities.masked_fill(is_later, -torch.inf).softmax(-1) @ value)
        x = x + torch.cat(heads, -1)
        x = x + block.feed_forward(x)
    return encoder.norm(x)


def padded_loss(model, network, rows, weights):
    """`weights` has a number for each item, which is 0 unless it was drawn."""
    scores, losses = padded_states(model, network, [row[:-1] for row in rows]) @ network.items.T, []
    for row, table in zip(rows, scores, strict=True):
        for place, (target, score) in enumerate(zip(row[1:], table, strict=False), 1):
            own = torch.tensor(weights)
            own[row[: place + 1] if model.skip_seen else target] = 0
            if model.loss == "softmax":
                losses.append((score[target].exp() + own @ score.exp()).log() - score[target])
            else:
                losses.append(-F.logsigmoid(score[target]) - own @ F.logsigmoid(-score) / own.sum())
    return torch.stack(losses).mean()


@each_model
def test_a_state_depends_on_no_later_event_and_on_no_other_row(model):
    rows = drawn([8, 5, 5, 5, 2, 1])
    network = built(model, rows)
    for row, together in zip(rows, states(network, rows), strict=True):
        for known in range(1, len(row) + 1):
            (alone,) = states(network, [row[:known]])
            torch.testing.assert_close(alone, together[:known])
    (changed,) = states(network, [np.append((rows[0][0] + 1) % N_ITEMS, rows[0][1:])])
    assert not torch.allclose(changed[-1], states(network, rows)[0][-1])


@each_model
def test_scores_are_those_of_the_padded_network_in_the_order_asked(model):
    rows = drawn([2, 8, 1, 5, 2, 7])
    network = built(model, rows)
    newest = padded_states(model, network, rows)[range(len(rows)), [len(row) - 1 for row in rows]]
    torch.testing.assert_close(model.scores(network, Batch(packed(rows))), newest @ network.items.T)


@pytest.mark.parametrize("skip_seen", [False, True])
@pytest.mark.parametrize("negatives", ["all", 9])
@pytest.mark.parametrize(
    ("name", "loss"), [("sasrec", "softmax"), ("sasrec", "bce"), ("gru4rec", "softmax")]
)
def test_the_loss_and_its_gradient_are_the_padded_networks(name, loss, negatives, skip_seen):
    changes = {"loss": loss, "negatives": negatives, "skip_seen": skip_seen}
    model, rows = MODELS[name].model_copy(update=changes), drawn([6, 9, 2, 6, 3, 2])
    network, weights = built(model, rows), np.ones(N_ITEMS)
    (batch,) = model.batches(training(rows), np.random.default_rng(0))
    if negatives != "all":
        weights = np.bincount(batch.negatives, batch.weights, minlength=N_ITEMS)
    fast = model.batch_loss(network, batch)
    plain = padded_loss(model, network, rows, weights)
    torch.testing.assert_close(fast, plain)
    found, wanted = (torch.autograd.grad(3 * x, list(network.parameters())) for x in (fast, plain))
    torch.testing.assert_close(found, wanted)


@pytest.mark.parametrize("loss", ["softmax", "bce"])
def test_an_event_with_no_negative_left_has_a_finite_gradient(loss):
    model, rows = SASRec(rank=RANK, loss=loss), [np.arange(N_ITEMS)]
    network, (batch,) = built(model, rows), model.batches(training(rows), np.random.default_rng(0))
    assert batch.skipped[-1].all()
    model.batch_loss(network, batch).backward()
    assert network.items.grad.isfinite().all()


def test_weighted_negatives_count_each_item_once_on_average():
    rows = [np.random.default_rng(0).geometric(0.1, 2000).clip(max=N_ITEMS - 1)]
    model = SASRec(negatives=9, max_length=1, batch_size=1)
    batches = model.batches(training(rows), np.random.default_rng(0))
    weights = np.array([np.bincount(b.negatives, b.weights, minlength=N_ITEMS) for b in batches])
    assert (weights > 0).sum(axis=1).max() <= 9
    np.testing.assert_allclose(weights.mean(axis=0)[1:], 1, atol=0.1)
    assert weights[:, 0].any()  # an item with no event is drawn too


def test_seen_items_are_negatives_only_where_users_repeat_them():
    rows = [np.arange(N_ITEMS), np.arange(N_ITEMS)]
    assert SASRec().resolved(training([*rows, np.array([1, 1])]))["skip_seen"]
    assert not SASRec().resolved(training([*rows, np.array([1, 1, 1])]))["skip_seen"]


def test_dropout_keeps_the_mean_and_drops_its_share_everywhere():
    from recbench.models.networks.sequence_layers import Dropout

    torch.manual_seed(0)
    kept = Dropout(0.3)(torch.ones(800_001))[1:].view(-1, 8)  # a column for each byte of a draw
    np.testing.assert_allclose((kept == 0).float().mean(0), 0.3, atol=0.006)
    assert kept.mean() == pytest.approx(1, abs=0.003)


@settings(max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 30), max_size=8), st.integers(1, 12), st.integers(1, 40))
def test_windows_predict_each_event_but_the_first_once(lengths, length, events):
    ends = np.cumsum([0, 2, *lengths])
    rows = [np.arange(*span) for span in pairwise(ends)]  # each event has an item of its own
    sequences, pairs, generator = packed(rows, ends[-1]), Counter(), np.random.default_rng(0)
    how = {"length": length, "events": events, "negatives": 20, "skip_seen": True}
    for batch in next_item_batches(sequences, generator, **how):
        sizes = batch.sequences.lengths
        assert (np.diff(sizes) <= 0).all()
        assert 1 <= sizes[-1] <= sizes[0] <= length
        assert sizes.sum() <= events + length
        users = np.repeat(batch.user_numbers, sizes)
        pairs.update(zip(users, batch.sequences.items, batch.targets, strict=True))
        is_seen = (batch.negatives >= ends[users, None]) & (
            batch.negatives <= batch.targets[:, None]
        )
        np.testing.assert_array_equal(batch.skipped, is_seen)
    assert pairs == Counter((user, *p) for user, row in enumerate(rows) for p in pairwise(row))


def test_a_user_with_a_million_events_stays_within_the_estimate():
    model, train = SASRec(skip_seen=True, batch_size=1000), training(drawn([1_000_000, 3]))
    tracemalloc.start()
    first = next(model.batches(train, np.random.default_rng(0)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(first.targets) <= model.batch_size + model.max_length
    assert peak < 4 * model.sizes(train)[1] < 100 * 2**20


def test_a_subclass_with_scores_of_its_own_is_not_ranked_by_the_embeddings():
    class Reversed(SASRec):
        def scores(self, network, batch):
            return -super().scores(network, batch)

    assert SASRec()._user_vectors() and not Reversed()._user_vectors()


def test_heads_must_divide_the_rank():
    with pytest.raises(InputError, match="heads = 3 must divide rank = 64"):
        SASRec.parse({"heads": 3}, "sasrec")


def test_data_with_no_second_event_is_refused():
    with pytest.raises(InputError, match="no user has two training events"):
        built(SASRec(), drawn([1, 1]))


@pytest.mark.parametrize(
    ("name", "loss"), [("sasrec", "softmax"), ("sasrec", "bce"), ("gru4rec", "softmax")]
)
def test_it_learns_an_order_and_serves_new_histories_after_saving(name, loss, tmp_path):
    """Users walk round a ring in either direction, so it takes two events to know the next."""
    user, time = np.indices((24, 6)).reshape(2, -1)
    events = pd.DataFrame({"user": user, "item": (user // 2 + (-1) ** user * time) % 12})
    events.to_csv(tmp_path / "events.csv", index=False)
    data = {"ratings": {"path": str(tmp_path / "events.csv"), "row_order": True}}
    params = {"loss": loss, "rank": 24, "dropout": 0, "batch_size": 40, "learning_rate": 0.03}
    stop = {"max_steps": 25, "metric": False}
    recbench.fit(name, data, stop=stop, **params).save(tmp_path / "model")
    model = recbench.load_model(tmp_path / "model")
    assert model.recommend(history=[3, 4, 5], k=1).items["item"].astype(int).tolist() == [6]
    assert model.recommend(history=[5, 4, 3], k=1).items["item"].astype(int).tolist() == [2]
