"""RecTools' side of `sasrec_race`. It runs in its own environment, in a folder with events.npz."""

import logging
import sys
from time import process_time

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

# Its authors' settings for Amazon Beauty in blondered/transformer_benchmark, at our rank.
_SETTINGS = {
    "n_factors": 64, "n_blocks": 1, "n_heads": 1, "dropout_rate": 0.2, "session_max_len": 50,
    "loss": "sampled_softmax", "n_negatives": 256, "lr": 0.001, "batch_size": 128,
}  # fmt: skip


def main(allowance, looks, k):
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    seed_everything(0)
    events = pd.DataFrame(dict(np.load("events.npz")))
    events = events.assign(weight=1.0, datetime=pd.to_datetime(events.index, unit="s"))
    dataset, users = Dataset.construct(events), events.user_id.unique()
    model, seconds, times, lists = SASRecModel(**_SETTINGS), 0.0, [], []
    while seconds < allowance:
        started = process_time()
        model.fit_partial(dataset, 1, 1)
        seconds += process_time() - started
        if seconds >= allowance * (len(times) + 1) / looks:
            found = model.recommend(users, dataset, k, filter_viewed=True)
            lists.append(np.full((users.max() + 1, k), -1))
            lists[-1][found.user_id, found["rank"] - 1] = found.item_id
            times.append(seconds)
    np.savez("lists.npz", seconds=times, lists=lists)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
