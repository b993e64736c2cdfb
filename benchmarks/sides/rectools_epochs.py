"""Trains RecTools' SASRec, and gives its lists as it goes."""

import logging

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

from .side import curve, given

job, rows = given()
logging.disable(logging.INFO)
torch.set_num_threads(1)
seed_everything(0)
events = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"], "weight": 1.0})
dataset = Dataset.construct(events.assign(datetime=pd.to_datetime(events.index, unit="s")))
model, users = SASRecModel(**job["setting"]), np.unique(rows["user"])


def top_lists():
    found = model.recommend(users, dataset, job["k"], filter_viewed=True)
    lists = np.full((len(users), job["k"]), -1)
    lists[np.searchsorted(users, found.user_id), found["rank"] - 1] = found.item_id
    return users, lists


curve(lambda epoch: model.fit_partial(dataset, 1, 1), top_lists, job)
