import numpy as np

import recbench


class ItemScores(recbench.Predictor):
    def __init__(self, scores, base):
        self.scores, self.base, self.n_items = scores, base, len(scores)

    def predict(self, users, items):
        return self.scores[items] + self.base.predict(users, items)

    def to_arrays(self):
        return {"scores": self.scores, "base": self.base}

    @classmethod
    def from_arrays(cls, arrays):
        return cls(arrays["scores"], arrays["base"])


@recbench.registry.models.register("own")
class Own(recbench.Model):
    damping: float = 2.0

    def fit(self, train, context):
        mean = train.rows.value.mean()
        sums = np.bincount(train.rows.item, train.rows.value - mean, minlength=train.shape[1])
        base = recbench.FactorPredictor.of_offsets(mean, *map(np.zeros, train.shape))
        return ItemScores(sums / (train.item_counts + self.damping), base)


def counts(rows, columns, by_item):
    return by_item[rows] @ by_item[columns].T


@recbench.registry.models.register("own-store")
class OwnStore(recbench.Model):
    predicts_ratings = False

    def fit(self, train, context):
        X, n = train.matrix(), train.shape[1]
        by_item = X.T.tocsr() * np.linspace(1, 2, n, dtype=np.float32)[:, None]
        weights = context.workspace.matrix(
            "counts", (n, n), counts, symmetric=True, by_item=by_item.tocsr()
        )
        return recbench.ItemItemPredictor(X, weights)
