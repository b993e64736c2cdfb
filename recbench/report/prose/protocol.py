"""The paragraph for a paper's set-up section: the data, the split, the metrics and the tuning."""

import re
from collections.abc import Iterator, Sequence

from recbench.common.text import plain
from recbench.evaluation.significance import LEVEL
from recbench.report.datasets import DatasetResults, in_study_order
from recbench.report.escape import latex_preamble, latex_text, markdown_text
from recbench.report.machines import machine_of, timed_on
from recbench.report.metric_names import is_ranking, metric_title, parse_name
from recbench.report.model_rows import extra_side_data
from recbench.report.paired_tests import draws_items
from recbench.report.prose import captions
from recbench.report.prose.bibliography import bibtex, keys_for
from recbench.report.prose.words import count_of, join, listed, sentence, spaced
from recbench.report.tables.tuning import budget, tunings
from recbench.saved.records import Manifest

_MERGED = {
    "first": "the first of a pair's repeats is kept",
    "last": "the last of a pair's repeats is kept",
    "mean": "a pair's repeats are averaged",
    "sum": "a pair's repeats are summed",
}
_ZEROS = {"unrated": "a zero counts as no rating", "value": "a zero counts as a rating"}
_TRANSFORMS = {"log": "their logarithm", "log1p": "the logarithm of one more"}
_MENTION = re.compile(r"\0(\d+)\0")


class Protocol:
    """The paragraph, as plain text and as LaTeX with its citations."""

    def __init__(self, datasets: Sequence[DatasetResults]) -> None:
        self._datasets = datasets
        self._raw_labels = {k: v for data in datasets for k, v in data.latex_labels.items()}
        self._mentions: list[tuple[str, str]] = []  # as plain text and as LaTeX
        self._cited: set[str] = set()
        self._paragraph = join(
            self._comparison(),
            *self._each(lambda data: _preparation(data.manifest)),
            *self._each(_split),
            *self._each(_scoring),
            *self._each(self._tuning),
            *self._each(self._side_data),
            *self._each(_repeats),
            self._tests(),
            self._machines(),
        )
        self.text = _MENTION.sub(lambda found: self._mentions[int(found[1])][0], self._paragraph)
        reported = {parse_name(m).metric for data in datasets for m in data.paper_metrics}
        others = (
            _defined(data.manifest, metric, metric_title(name))
            for data in datasets
            for metric in data.scored_metrics()
            if (name := parse_name(metric).metric) not in reported and not parse_name(metric).subset
        )
        self.other_metrics = (others_text := listed(others)) and f"Other metrics: {others_text}."

    def files(self, folder: str) -> dict[str, bytes]:
        pieces = _MENTION.split(self._paragraph)  # text and mentions in turn
        latex = "".join(
            self._mentions[int(piece)][1] if number % 2 else latex_text(piece)
            for number, piece in enumerate(pieces)
        )
        latex = f"\\begin{{sloppypar}}\n{latex}\n\\end{{sloppypar}}"  # names do not hyphenate
        comment = [f"% {latex_text(self.other_metrics)}"] * bool(self.other_metrics)
        markdown = map(markdown_text, filter(None, [self.text, self.other_metrics]))
        texts = {
            "protocol.tex": "\n".join([*latex_preamble(latex), latex, *comment, ""]),
            "protocol.md": "\n\n".join(markdown) + "\n",
            "references.bib": bibtex(self._cited),
        }
        return {f"{folder}/{name}": text.encode() for name, text in texts.items() if text}

    def _mention(self, name: str, keys: Sequence[str] = (), raw: str | None = None) -> str:
        """A place holder for a name, which LaTeX sets in its own way."""
        latex = f"{{{raw}}}" if raw else latex_text(name)
        mention = name, latex + rf"~\cite{{{','.join(keys)}}}" * bool(keys)
        self._cited.update(keys)
        if mention not in self._mentions:
            self._mentions.append(mention)
        return f"\0{self._mentions.index(mention)}\0"

    def _label(self, label: str, keys: Sequence[str] = ()) -> str:
        return self._mention(label, keys, self._raw_labels.get(label))

    def _each(self, clauses: captions.Clauses) -> Iterator[str]:
        return map(sentence, captions.by_dataset(self._datasets, clauses))

    def _comparison(self) -> str:
        rows = in_study_order(self._datasets, (r for data in self._datasets for r in data.rows))
        fits = [row.fits[0] for row in rows]
        models = listed(
            self._label(fit.label, keys_for("models", fit.model))
            for fit in fits
            if not fit.ablation_of
        )
        sets = []
        for data in self._datasets:
            keys = keys_for("datasets", data.manifest.study.get("data", {}).get("name"))
            size = data.manifest.data
            counts = f"{size.users:,} users, {size.items:,} items, {size.ratings:,} interactions"
            sets.append(f"{self._mention(data.title, keys)} ({counts})")
        return f"We evaluate {models or 'no model of our own'} on {listed(sets)}."

    def _tuning(self, data: DatasetResults) -> Iterator[str]:
        fits = data.results.fits
        found = tunings(fits)
        searches = [search for by_split in found.values() for search in by_split.values()]
        if searches:
            metrics = listed((metric_title(search.metric) for search in searches), "or")
            methods = listed((plain(search.method) for search in searches), "or")
            where = methods if methods.startswith("the ") else f"validation data ({methods})"
            yield f"parameters are chosen by {metrics} on {where}"
            yield budget(searches)
            if any(search.searched_on for search in searches):
                yield "the parameters that were chosen on the first split serve on every split"
        if any(fit.inherited for fit in fits):
            yield "an ablation keeps the parameters that were chosen for its full model"
        untuned = (fit.label for fit in fits if not (fit.label in found or fit.inherited))
        if labels := listed(map(self._label, untuned)):
            yield f"we run {labels} with fixed parameters" if searches else "no parameter is tuned"
        if labels := listed(self._label(fit.label) for fit in fits if fit.validation_metric):
            yield f"for {labels}, the number of training steps is chosen on validation data"

    def _side_data(self, data: DatasetResults) -> Iterator[str]:
        readers: dict[str, list[str]] = {}
        rows = [row for row in data.rows if not row.fits[0].ablation_of]
        for (label, _), kinds in extra_side_data(rows).items():
            readers.setdefault(listed(map(spaced, sorted(kinds))), []).append(self._label(label))
        return (f"we give {listed(own)} the {kinds} as side data" for kinds, own in readers.items())

    def _tests(self) -> str:
        first = self._datasets[0]
        if len(first.rows) < 2 or not any(data.scored_metrics() for data in self._datasets):
            return ""
        items = any(draws_items(data.manifest) for data in self._datasets)
        text = (
            f"Differences are tested by a paired t-test over users{', drawn items' * items} and"
            f" seeds at p < {LEVEL}, with Holm's correction within each metric and data set"
        )
        if not first.options.highlight:
            return f"{text}."
        ours = self._label(first.options.highlight)
        return f"{text}; the main table makes one test for each, of {ours} against its best rival."

    def _machines(self) -> str:
        fits = [fit for data in self._datasets for fit in data.results.fits]
        if not fits:
            return ""
        release = self._datasets[0].manifest.versions.get("recbench", "")
        machines = plain(timed_on(list(dict.fromkeys(map(machine_of, fits)))))
        return f"We use {join('recbench', plain(release))}, and {machines}."


def _preparation(manifest: Manifest) -> Iterator[str]:
    """What the keys of `[data]` did to the rows, in the order in which it is done."""
    data = captions.preparation(manifest)
    if options := listed(f"{spaced(key)} {to}" for key, to in data.get("options", {}).items()):
        yield plain(f"the data set's settings are {options}")
    yield "the order of the rows stands for time" * bool(data.get("row_order"))
    yield plain(captions.event_values(manifest))
    yield _MERGED.get(data.get("duplicates", ""), "")
    yield _ZEROS.get(data.get("zeros", ""), "")
    if not isinstance(code := data.get("unrated"), bool | None):
        yield f"a value of {code:g} counts as no rating"
    if (least := data.get("binarize", False)) is True:
        yield "every interaction counts as positive feedback, whatever its value"
    elif least is not False:
        yield f"values of {least:g} or more are kept as positive feedback, and the others dropped"
    if core := data.get("k_core"):
        users, items = core.get("users", 1), core.get("items", 1)
        yield (
            f"the data is filtered until each user has at least {count_of(users, 'item')} and"
            f" each item at least {count_of(items, 'user')}"
        )
    if size := data.get("subsample"):
        yield f"we keep a dense part of at most {size['users']:,} users and {size['items']:,} items"
    yield "users and items that have only side data are kept" * bool(data.get("include_unrated"))
    sides = (key for key in data if key.endswith(("_links", "_tags", "_features")))
    if unused := listed(spaced(key) for key in sides if data[key] is False):
        yield f"we leave out the {unused}"
    if manifest.data.transform in _TRANSFORMS and not manifest.data.implicit:
        yield f"values are replaced by {_TRANSFORMS[manifest.data.transform]}"


def _split(data: DatasetResults) -> Iterator[str]:
    manifest = data.manifest
    kind, *details = plain(manifest.split_description).split("; ")
    is_tested = any(split.n_test for split in manifest.splits)
    yield f"models are tested on held-out data ({kind})" if is_tested else f"models are {kind}"
    yield from (*details, *plain(manifest.protocol).split("; "))
    yield from map(plain, captions.ranked_users(manifest, data.rows))
    yield from captions.leaks(manifest, data.results.fits)


def _scoring(data: DatasetResults) -> Iterator[str]:
    manifest, scored = data.manifest, data.scored_metrics()
    if metrics := [metric for metric in data.paper_metrics if metric in scored]:
        # The candidates are a clause of the manifest's protocol already.
        conditions = listed(
            c for m in metrics for c in _conditions(manifest, m) if "ranked" not in c
        )
        names = listed(_defined(manifest, metric, metric_title(metric)) for metric in metrics)
        yield f"we report {names}" + f", with {conditions}" * bool(conditions)


def _conditions(manifest: Manifest, metric: str) -> list[str]:
    """What the definitions of all errors, or of all ranking metrics, have in common."""
    model = f"precision@{parse_name(metric).k}" if is_ranking(metric) else "rmse"
    return manifest.metrics[model].variant.split("; ")[1:] if model in manifest.metrics else []


def _defined(manifest: Manifest, metric: str, title: str) -> str:
    clauses = manifest.metrics[metric].variant.split("; ")
    own = "; ".join(clause for clause in clauses if clause not in _conditions(manifest, metric))
    return plain(f"{title} ({own})" if own else title)


def _repeats(data: DatasetResults) -> Iterator[str]:
    splits, seeds = len(data.manifest.splits), max((row.seeds for row in data.rows), default=1)
    yield f"scores are means over the {splits} splits" * (splits > 1)
    yield f"a model that depends on a seed gets its mean over {seeds} seeds" * (seeds > 1)
    if any(data.manifest.published):
        yield "published figures are quoted from their sources, and take part in no test"
