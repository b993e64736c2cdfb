"""mult-vae against the paper's formulas on dense matrices."""

from dataclasses import replace

import numpy as np
import pytest

import recbench
from recbench.models.networks import mult_vae
from recbench.models.networks.mult_vae import MultVAE
from recbench.testing import sample_training

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow  # loading PyTorch takes seconds

TRAIN = sample_training(1, 1)


@pytest.fixture(autouse=True)
def small_groups(monkeypatch):
    monkeypatch.setattr(mult_vae, "_GROUP", 3)


def network_and_batch(model):
    torch.manual_seed(0)
    network = model.build(TRAIN).double()
    for weight in network.parameters():
        weight.data.normal_()
    return network, replace(next(model.batches(TRAIN, np.random.default_rng(0))), step=3)


def plain_network(network, x, kept=1, noise=0):
    (w1, w2, w3, w4), (b1, b2, b3, b4) = network.weights, network.biases
    inputs = torch.nn.functional.normalize(x) * kept
    mean, log_variance = (torch.tanh(inputs @ w1 + b1) @ w2 + b2).chunk(2, dim=1)
    deviation = torch.exp(log_variance / 2)
    scores = torch.tanh((mean + noise * deviation) @ w3 + b3) @ w4.T + b4
    return scores, torch.distributions.Normal(mean, deviation)


@pytest.mark.parametrize("negatives", [1, 5, 12])
def test_the_loss_and_its_gradient_are_the_papers(negatives):
    model = MultVAE(hidden=5, latent=2, negatives=negatives, kl_weight=0.6, anneal_steps=4)
    network, batch = network_and_batch(model)
    torch.manual_seed(1)
    found = model.batch_loss(network, batch)

    torch.manual_seed(1)  # the same draws, in the same order
    x = batch.dense().double()
    kept = x.masked_scatter(x > 0, torch.nn.functional.dropout(x[x > 0], model.dropout))
    scores, code = plain_network(network, x, kept, torch.randn(len(x), 2, dtype=x.dtype))
    if negatives == 12:
        log_shares = scores.log_softmax(1)
    else:
        is_drawn = (torch.rand(3, 12) < network.chances).repeat_interleave(3, 0)[: len(x)]
        counts_as = torch.where(x > 0, 1, is_drawn / network.chances)
        log_shares = scores - (counts_as * scores.exp()).sum(1, keepdim=True).log()
    divergence = torch.distributions.kl_divergence(code, torch.distributions.Normal(0, 1)).sum(1)
    wanted = (0.6 * 3 / 4 * divergence - (x * log_shares).sum(1)).mean()

    torch.testing.assert_close(found, wanted)
    gradients = (torch.autograd.grad(loss, [*network.parameters()]) for loss in (found, wanted))
    torch.testing.assert_close(*gradients)


def test_the_estimated_denominator_is_unbiased():
    network, batch = network_and_batch(MultVAE(hidden=5, latent=2, negatives=6))
    decoded = torch.randn(len(batch), 5, dtype=torch.float64) / 5
    exact = ((decoded @ network.weights[3].T + network.biases[3]).exp() * (1 - batch.dense())).sum(
        1
    )
    drawn = [mult_vae._log_sum_of_others(network, decoded, batch).exp() for _ in range(300)]
    torch.testing.assert_close(torch.stack(drawn).mean(0), exact, rtol=0.1, atol=0)


def test_its_predictor_scores_with_the_mean_of_the_code():
    model = MultVAE(hidden=5, latent=2)
    network, _ = network_and_batch(model)
    predictor = model.predictor(network, TRAIN, recbench.Context())
    wanted, _ = plain_network(network, torch.from_numpy(TRAIN.matrix().toarray()).double())
    users = np.arange(TRAIN.shape[0])
    assert np.allclose(predictor.score_users(users), wanted.detach(), atol=1e-5)
    folded = predictor.fold_in(TRAIN.matrix()[::-1])
    assert np.allclose(folded.score_users(users)[::-1], wanted.detach(), atol=1e-5)
    assert model.sizes(TRAIN)[0] == sum(weight.numel() for weight in network.parameters())
