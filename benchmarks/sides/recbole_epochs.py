"""Trains one of RecBole's general models, and gives its lists as it goes."""

from pathlib import Path

import numpy as np
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.utils import get_model, get_trainer, init_seed

from .side import curve, given

job, rows = given()
torch.set_num_threads(1)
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
    return users, items[scores.topk(job["k"]).indices.numpy()]


curve(lambda epoch: trainer._train_epoch(batches, epoch), top_lists, job)
