"""Trains one of RecBole's general models on rows.npz, and saves its lists as it goes.

`race.py` runs this file with RecBole's own Python, in a temporary folder.
"""

import json
import sys
from pathlib import Path
from time import process_time

import numpy as np
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.utils import get_model, get_trainer, init_seed

job = json.loads(sys.argv.pop())
torch.set_num_threads(1)
with np.load("rows.npz") as rows:
    pairs = np.stack([rows["user"], rows["item"]], axis=1)
Path("rows").mkdir()
for part, some in (("train", pairs), ("valid", pairs[:1]), ("test", pairs[:1])):  # it wants three
    header = "user_id:token\titem_id:token"
    np.savetxt(f"rows/rows.{part}.inter", some, "%d", "\t", header=header, comments="")
common = {"data_path": ".", "benchmark_filename": ["train", "valid", "test"], "use_gpu": False}
config = Config(job["model"], "rows", config_dict=common | job["setting"])
init_seed(config["seed"], config["reproducibility"])
dataset = create_dataset(config)
batches, _, _ = data_preparation(config, dataset)
model = get_model(job["model"])(config, batches._dataset)
trainer = get_trainer(config["MODEL_TYPE"], job["model"])(config, model)

# Its number 0 is padding.
users, items = (dataset.field2id_token[f"{side}_id"][1:].astype(int) for side in ("user", "item"))
seen = torch.from_numpy(batches._dataset.inter_matrix().toarray()[1:, 1:] > 0)


@torch.no_grad()
def top_lists():
    model.eval()
    scores = model.full_sort_predict(Interaction({"user_id": torch.arange(1, len(users) + 1)}))
    scores = scores.view(len(users), -1)[:, 1:].masked_fill(seen, -torch.inf)
    return items[scores.topk(job["k"]).indices.numpy()]


spent, seconds, lists = 0.0, [], []
for epoch in range(1, job["epochs"] + 1):
    started = process_time()
    trainer._train_epoch(batches, epoch)
    spent += process_time() - started
    if epoch % job["every"] == 0:
        seconds.append(spent)
        lists.append(top_lists())
np.savez("lists.npz", users=users, seconds=seconds, lists=lists)
