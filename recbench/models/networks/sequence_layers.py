"""The layers of the networks that read sequences.

They take the events of a batch packed one row after another, longest row first, so none of their
work goes into padding.
"""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import PackedSequence

_FIRST_NORM = 0.16  # of an embedding


class SequenceNetwork(nn.Module):
    """The items' embeddings are both the encoder's input and what its states are scored against."""

    def __init__(self, n_items: int, rank: int, encoder: nn.Module) -> None:
        super().__init__()
        self.items, self.encoder = _embeddings(n_items, rank), encoder


class SelfAttention(nn.Module):
    """SASRec's encoder."""

    def __init__(self, rank: int, max_length: int, layers: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.positions, self.dropout = _embeddings(max_length, rank), Dropout(dropout)
        self.blocks = nn.ModuleList(AttentionBlock(rank, heads, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(rank)

    def forward(self, x: Tensor, lengths: np.ndarray) -> Tensor:
        positions = self.positions.index_select(0, torch.from_numpy(_places(lengths)).to(x.device))
        x = self.dropout(positions.add(x, alpha=x.shape[1] ** 0.5))
        shapes = [(len(list(rows)), length) for length, rows in groupby(lengths.tolist())]
        for block in self.blocks:
            x = block(x, shapes)
        return self.norm(x)


class AttentionBlock(nn.Module):
    def __init__(self, rank: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, Dropout(dropout)
        self.project = nn.Sequential(nn.LayerNorm(rank), nn.Linear(rank, 3 * rank, bias=False))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(rank),
            nn.Linear(rank, rank),
            nn.ReLU(),
            Dropout(dropout),
            nn.Linear(rank, rank),
        )

    def forward(self, x: Tensor, shapes: list[tuple[int, int]]) -> Tensor:
        """Each of `shapes` counts neighbouring rows of one length, which need no padding."""
        parts, attended = self.project(x).split([rows * length for rows, length in shapes]), []
        for part, shape in zip(parts, shapes, strict=True):
            query, key, value = part.view(*shape, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            heads = scaled_dot_product_attention(query, key, value, is_causal=True)
            attended.append(heads.transpose(1, 2).reshape(len(part), -1))
        x = x + self.dropout(torch.cat(attended))
        return x + self.dropout(self.feed_forward(x))


class Recurrence(nn.Module):
    """GRU4Rec's encoder."""

    def __init__(self, rank: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.gru, self.dropout = nn.GRU(rank, rank, layers), Dropout(dropout)

    def forward(self, x: Tensor, lengths: np.ndarray) -> Tensor:
        # PyTorch packs all first events, then all second ones, and so on.
        places = _places(lengths)
        order = torch.from_numpy(np.argsort(places, kind="stable")).to(x.device)
        x = self.dropout(x.index_select(0, order) * x.shape[1] ** 0.5)
        states, _ = self.gru(PackedSequence(x, torch.from_numpy(np.bincount(places))))
        return self.dropout(states.data.index_select(0, order.argsort()))


class Dropout(nn.Module):
    """At a rate in 256ths, so that one random number serves eight values.

    On a CPU that takes a seventh of the time of `torch.nn.Dropout`.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = round(256 * rate)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.dropped):
            return x
        words = x.new_empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: x.numel()].view(x.shape).to(x.dtype)
        return x * draws.ge_(self.dropped).mul_(256 / (256 - self.dropped))


def _embeddings(count: int, rank: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(count, rank) * (_FIRST_NORM / rank**0.5))


def _places(lengths: np.ndarray) -> np.ndarray:
    """How many events come before each one in its row."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
