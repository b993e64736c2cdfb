"""The commands that use saved results: refit, recommend, similar, predict and embeddings."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recbench.cli.printing import emit, print_items, print_json, print_table, say, some, warn
from recbench.cli.studies import Cache, Data, Device, Workers
from recbench.cli.studies import Memory as Budget
from recbench.common.errors import InputError

if TYPE_CHECKING:
    from recbench.serving.catalog import Catalog
    from recbench.serving.model import FittedModel

_TAGS_SHOWN = 6


class Ranking(StrEnum):
    similarity = "similarity"
    factors = "factors"


class Side(StrEnum):
    item = "item"
    user = "user"


class Seen(StrEnum):
    masked = "masked"
    allowed = "allowed"


RunDir = Annotated[
    Path, typer.Argument(help="A fit's folder, OUT/runs/RUN, a refit's folder, or a saved model.")
]
Count = Annotated[int, typer.Option("-k", help="How many items to list.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print a JSON list of objects.")]
OutFile = Annotated[
    Path | None, typer.Option("--out", help="Write to this new .csv or .parquet file.")
]
Friends = Annotated[
    list[str] | None, typer.Option("--friends", help="A new user's friends, with commas between.")
]
Tags = Annotated[
    list[str] | None, typer.Option("--tags", help="A new item's tags, with commas between.")
]
Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", help="The plug-in's file or module, for a model that needs its code."),
]
GivenStudy = Annotated[
    str | None, typer.Option("--study", help="The original study, for what its folder lacks.")
]
Memory = Annotated[str | None, typer.Option(help="For rebuilding a model too large to save.")]


def refit(
    run_dir: Annotated[Path, typer.Argument(help="A fit's folder, OUT/runs/RUN.")],
    out: Annotated[Path, typer.Option(help="The folder for the new model.")],
    data: Data = None,
    study: GivenStudy = None,
    plugins: Plugins = None,
    cache: Cache = None,
    memory: Budget = None,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Fit a study's run on all rows, with the parameters and steps chosen for it."""
    from recbench.cli.progress import progress_display
    from recbench.study import refit

    with progress_display() as listener:
        model = refit.refit(
            run_dir, out, study=study, plugins=plugins or (), data=data, cache=cache,
            memory=memory, workers=workers, device=device, listener=listener,
        )  # fmt: skip
    say(f"Saved {model!r} in {out}")


def recommend(
    run_dir: RunDir,
    user: Annotated[str | None, typer.Option(help="A user's id.")] = None,
    k: Count = 20,
    history: Annotated[
        list[str] | None,
        typer.Option(help="A new user's items, oldest first, with commas between."),
    ] = None,
    friends: Friends = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every user's list, as a table.")] = False,
    candidates: Annotated[
        list[str] | None, typer.Option(help="List only these items, with commas between.")
    ] = None,
    candidates_file: Annotated[
        Path | None, typer.Option(help="List only the items in this file, which has one a line.")
    ] = None,
    seen: Annotated[
        Seen | None,
        typer.Option(help="Whether to list items that the user has. [default: as in the study]"),
    ] = None,
    out: OutFile = None,
    as_json: AsJson = False,
    plugins: Plugins = None,
    cache: Cache = None,
    memory: Memory = None,
) -> None:
    """List the best items for one user, or for all."""
    new_user = {"--history": bool(history), "--friends": bool(friends)}
    _one_of({"--user": user is not None, **new_user, "--all": everyone})
    _one_destination(out, as_json)
    in_file = _lines(candidates_file) if candidates_file else []
    model = _load(run_dir, plugins, cache, memory)
    listing: Any = seen and seen.value
    among = None
    if candidates or candidates_file:
        among = _split(candidates or [], model.items) + in_file
    if everyone:
        emit(model.recommend_all(k, candidates=among, seen=listing), out, as_json)
        warn(model.caveat)
        return
    found = model.recommend(
        user,
        k,
        friends=_split(friends, model.users) if friends else None,
        history=_split(history, model.items) if history else None,
        candidates=among,
        seen=listing,
    )
    warn(*found.notes)
    if as_json:
        print_json([found.item_columns])
        return
    if out:
        emit([found.items], out, as_json)
        return
    if not (listed := len(found.item_columns["item"])):
        say(f"{model.name} has no unseen item to recommend to {found.who}.")
        return
    say(f"Top {listed} for {found.who}, from {model.name}")
    print_items(found.item_columns)
    owner = "the friends'" if friends else "the user's own"
    columns = {
        f"tags of {whose} items": [f"{tag} ({n})" for tag, n in zip(*tags.values(), strict=True)]
        for whose, tags in (("these", found.tag_columns), (owner, found.own_tag_columns))
    }
    if any(columns.values()):
        print_table(columns)


def similar(
    run_dir: RunDir,
    item: Annotated[str | None, typer.Option(help="An item's id or name.")] = None,
    k: Count = 5,
    by: Annotated[Ranking, typer.Option(help="What to rank by.")] = Ranking.similarity,
    tags: Tags = None,
    as_json: AsJson = False,
    plugins: Plugins = None,
    cache: Cache = None,
    memory: Memory = None,
) -> None:
    """List the items nearest to one."""
    _one_of({"--item": item is not None, "--tags": bool(tags)})
    model = _load(run_dir, plugins, cache, memory)
    found = model.similar(item, k, by.value, tags=_split(tags, model.items.tags) if tags else None)
    items = found.item_columns
    if as_json:
        print_json([items | {"by": [found.by] * len(items["item"])}])
        return
    if not len(items["item"]):
        say(f"No item is similar to {found.what} by {found.by}.")
        return
    say(f"Nearest to {found.what} by {found.by}, from {model.name}")
    if found.tags:
        say(f"Its tags: {some(found.tags, 2 * _TAGS_SHOWN)}")
    pairs = zip(items["shared_tags"], items["other_tags"], strict=True)
    marked = [some([f"*{tag}" for tag in shared] + other, _TAGS_SHOWN) for shared, other in pairs]
    print_items(items, {"tags (* shared)": marked} if any(marked) else None)


def predict(
    run_dir: RunDir,
    pairs_file: Annotated[Path | None, typer.Argument(help="A table of user and item ids.")] = None,
    friends: Friends = None,
    tags: Tags = None,
    scores: Annotated[
        bool, typer.Option("--scores", help="Give the file's pairs the scores that rank them.")
    ] = False,
    out: OutFile = None,
    as_json: AsJson = False,
    plugins: Plugins = None,
    cache: Cache = None,
    memory: Memory = None,
) -> None:
    """Predict a file's pairs, or those of a new user or item."""
    _one_of(
        {"PAIRS_FILE": pairs_file is not None, "--friends": bool(friends), "--tags": bool(tags)}
    )
    _one_destination(out, as_json)
    if scores and pairs_file is None:
        raise InputError("--scores needs a PAIRS_FILE")
    model = _load(run_dir, plugins, cache, memory)
    if friends:
        frame = model.predict_new_user(_split(friends, model.users))
    elif tags:
        frame = model.predict_new_item(_split(tags, model.items.tags))
    else:
        from recbench.data.readers.tables import read_columns

        pairs = read_columns(str(pairs_file), Path(), {"user": "id", "item": "id"})
        frame = model.score_pairs(pairs) if scores else model.predict(pairs)
    emit([frame], out, as_json)


def embeddings(
    run_dir: RunDir,
    of: Annotated[Side, typer.Option(help="Whose vectors to give.")] = Side.item,
    out: OutFile = None,
    plugins: Plugins = None,
    cache: Cache = None,
    memory: Memory = None,
) -> None:
    """Give the vectors that a model has learnt, as a table with a row for each id."""
    emit([_load(run_dir, plugins, cache, memory).embeddings(of.value).reset_index()], out, False)


def _load(
    run_dir: Path, plugins: list[str] | None, cache: str | None, memory: str | None
) -> "FittedModel":
    from recbench.cli.progress import progress_display
    from recbench.study.reopen import load_model

    with progress_display() as listener:
        model = load_model(
            run_dir, plugins=plugins or (), cache=cache, memory=memory, listener=listener
        )
    model.users.given = model.items.given = None  # on the command line, ids are always text
    return model


def _lines(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text with one item a line") from None
    return [line.strip() for line in lines if line.strip()]


def _one_of(given: dict[str, bool]) -> None:
    if sum(given.values()) != 1:
        *first, last = given
        raise InputError(f"give exactly one of {', '.join(first)} and {last}")


def _one_destination(out: Path | None, as_json: bool) -> None:
    if out and as_json:
        raise InputError("--json prints and --out writes CSV or Parquet; give one of them")


def _split(values: Sequence[str], catalog: "Catalog | None") -> list[str]:
    """Comma-separated values. One that is known as it stands keeps its commas."""
    parts = []
    for value in values:
        known = catalog is not None and len(catalog.matches(value)) > 0
        parts += [value] if known else [part.strip() for part in value.split(",") if part.strip()]
    return parts
