import pytest

from recbench.data.load import load_dataset
from recbench.data.spec import DataSpec, FoldSpec


@pytest.fixture
def write(tmp_path):
    """Write text or bytes exactly as given, and return the file's name."""

    def write(content, name="r.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def load(tmp_path):
    def load(
        ratings=None,
        *,
        folds=(),
        overlap="error",
        data_dir=None,
        memory=None,
        events=False,
        order=False,
        **keys,
    ):
        keys |= {} if ratings is None else {"ratings": ratings}
        return load_dataset(
            DataSpec.parse(keys, "[data]"),
            base=tmp_path,
            data_dir=data_dir,
            folds=[FoldSpec.parse(fold, "fold") for fold in folds],
            overlap=overlap,
            events=events,
            order=order,
            memory=memory,
        )

    return load


@pytest.fixture
def triples():
    """A data set's rows as (user id, item id, value before any transform)."""

    def triples(data, index=None):
        rows = data.rows if index is None else data.take(index)
        ids = data.users.ids[rows.user], data.items.ids[rows.item]
        return list(zip(*ids, rows.raw.tolist(), strict=True))

    return triples
