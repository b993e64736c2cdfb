"""The gradient steps in plain Python, against which `sgd` is checked."""

import numpy as np
from scipy.special import expit

from recbench.solvers.stochastic import StochasticSolver


def update_cells(
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    user_factors: np.ndarray,
    item_factors: np.ndarray,
    user_decay: np.ndarray,
    item_decay: np.ndarray,
    rate: float,
) -> None:
    """One gradient step per cell."""
    rank = user_factors.shape[1]
    for n in range(len(values)):
        p, q = user_factors[users[n]], item_factors[items[n]]
        prediction = 0.0
        for k in range(rank):
            prediction += p[k] * q[k]
        step = rate * (values[n] - prediction)
        p_decay, q_decay = rate * user_decay[users[n]], rate * item_decay[items[n]]
        for k in range(rank):
            p[k] += step * q[k] - p_decay * p[k]
            q[k] += step * p[k] - q_decay * q[k]


def update_triples(
    user_factors: np.ndarray,
    item_factors: np.ndarray,
    offsets: np.ndarray,
    reg: float,
    rate: float,
    triples: np.ndarray,
) -> None:
    """One gradient step per triple."""
    for user, i, j in triples:
        p, difference = user_factors[user].copy(), item_factors[i] - item_factors[j]
        slope = expit(-(p @ difference + offsets[i] - offsets[j]))
        user_factors[user] += rate * (slope * difference - reg * p)
        item_factors[i] += rate * (slope * p - reg * item_factors[i])
        item_factors[j] += rate * (-slope * p - reg * item_factors[j])
        offsets[i] += rate * (slope - reg * offsets[i])
        offsets[j] += rate * (-slope - reg * offsets[j])


class Loop(StochasticSolver):
    """Gradient steps one at a time in plain Python: the reference.

    It visits cells by user and then item, and a store block by block. With α the learning rate, a
    and b the penalties, and n the counts of cells:

        e = y_ui − p_u·q_i
        for k in range(rank):
            p_u[k] += α·e·q_i[k] − α·(a_u / n_u)·p_u[k]
            q_i[k] += α·e·p_u[k] − α·(b_i / n_i)·q_i[k]    # with the new p_u[k]

    Unless it is given, α starts at 0.25 / max |y| and grows by 5% after each epoch that lowers the
    objective. An epoch that raises it is undone, α is halved, and the factors are rebalanced. The
    textbook's `learning_rate = 0.05`, `reg = 0.04` and `start_scale = 0.01` suit the `toy` study,
    but overflow on every MovieLens fold.
    """

    update_cells = staticmethod(update_cells)
    update_triples = staticmethod(update_triples)
    cells_between_yields = triples_between_yields = 2000
