"""The same work done plainly in memory, with scikit-learn and SciPy, in float32."""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity, euclidean_distances
from sklearn.utils.extmath import randomized_svd

from recbench.models.baselines.baseline import Baseline
from recbench.neighbors.covariates import own_covariates


def cosine_and_distance(train):
    """Over all items. Those with no covariates get zeros, which spares it their borrowing."""
    covariates = np.nan_to_num(_covariates(train.rows.item, train, len(train.items)))
    return cosine_similarity(train.items.tag_matrix), euclidean_distances(covariates)


def ssvd_predictions(train, test):
    """sSVD with its default parameters. It saves time by keeping untagged items out of B."""
    rows, tags = train.rows, train.items.tag_matrix
    n_users, n_items = train.shape
    items = np.flatnonzero(np.diff(tags.indptr))
    covariates = _covariates(rows.item, train, n_items)
    mean = np.nanmean(covariates, axis=0)
    item_weights = _weights(cosine_similarity(tags[items]), covariates[items], mean, 2.6)
    covariates = _covariates(rows.user, train, n_users)
    mean = np.nanmean(covariates, axis=0)
    user_weights = sparse.csr_array(_weights(train.users.links.toarray(), covariates, mean, 0.33))

    def smoothed(cells):
        over_items = cells.toarray()
        over_items[:, items] = cells[:, items] @ item_weights
        return user_weights @ over_items

    base = Baseline().fit_base(train).predictor
    y = smoothed(train.matrix(rows.value.astype(np.float32)))
    y += np.add.outer(
        *(np.float32(1e-6 * x) for x in (base.mean + base.user_offset, base.item_offset))
    )
    y /= smoothed(train.matrix()) + np.float32(1e-6)
    left, values, right = randomized_svd(y, 10, n_iter=4, random_state=0)
    left *= np.maximum(values - 0.001 * values[0], 0)
    return np.einsum("ij,ji->i", left[test.user], right[:, test.item])


def _covariates(owners, train, size):
    return own_covariates(None, owners, train.rows.value, size).astype(np.float32)


def _weights(similarity, covariates, mean, bandwidth):
    np.fill_diagonal(similarity, 1)
    missing = np.isnan(covariates[:, 0])
    known = np.column_stack([np.nan_to_num(covariates), ~missing]).astype(np.float32)
    sums = similarity[missing] @ known
    sums[sums[:, -1] == 0] = np.append(mean, 1)
    covariates[missing] = sums[:, :-1] / sums[:, -1:]
    kernel = euclidean_distances(covariates, squared=True)
    kernel *= np.float32(-0.5 / bandwidth**2)
    similarity *= np.exp(kernel, out=kernel)
    return similarity
