"""Named data sets of next-item papers. They hold each user's items in order, and no times."""

from pathlib import Path

from recbench.data.catalog.download import GitFolder, locate
from recbench.data.catalog.named import check_no_options
from recbench.data.catalog.published import GITHUB
from recbench.data.spec import DataSpec

_S3REC = f"{GITHUB}/RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5/data"
_SASREC = f"{GITHUB}/kang205/SASRec/e3738967fddab206d6eeb4fda433e7a7034dd8b1/data"


def _amazon(folder: str, stem: str, sequences: str, attributes: str) -> GitFolder:
    files = {f"{stem}.txt": sequences, f"{stem}_item2attributes.json": attributes}
    return GitFolder(_S3REC, folder, files)


SEQUENTIAL = {
    download.folder: download
    for download in (
        _amazon(
            "amazon-beauty",
            "Beauty",
            "a29773026846d857ec8176cb25f37b23ecf20155",
            "805189e7a6dd1005ef38344f5d556f27b8dc240f",
        ),
        _amazon(
            "amazon-sports",
            "Sports_and_Outdoors",
            "50a7023ca502b42eb0e840c603abda6e851b2018",
            "7c2e9a40c6534163fd8d6d1e3abfbfb860f137b6",
        ),
        _amazon(
            "amazon-toys",
            "Toys_and_Games",
            "5459307b30f65949605b34d350bfad37586a1b97",
            "d13b361c07f57fc032014b86a0723461bbc8e30d",
        ),
        GitFolder(
            _SASREC, "ml-1m-sasrec", {"ml-1m.txt": "9ab8e3edb8742f8d8cc4911e3dee25e82a6fcc24"}
        ),
    )
}


def amazon_beauty(spec: DataSpec, data_dir: Path | None) -> DataSpec:
    """Amazon's Beauty reviews in order, with brands and categories as tags, as in S3-Rec.

    22,363 users, 12,101 items and 198,502 events. Its default split is `next-item`.
    Collected by Julian McAuley's group, and prepared by Zhou et al. (CIKM 2020).
    """
    return _in_order("amazon-beauty", spec, data_dir)


def amazon_sports(spec: DataSpec, data_dir: Path | None) -> DataSpec:
    """Amazon's Sports reviews in order, with brands and categories as tags, as in S3-Rec.

    35,598 users, 18,357 items and 296,337 events. Its default split is `next-item`.
    Collected by Julian McAuley's group, and prepared by Zhou et al. (CIKM 2020).
    """
    return _in_order("amazon-sports", spec, data_dir)


def amazon_toys(spec: DataSpec, data_dir: Path | None) -> DataSpec:
    """Amazon's Toys reviews in order, with brands and categories as tags, as in S3-Rec.

    19,412 users, 11,924 items and 167,597 events. Its default split is `next-item`.
    Collected by Julian McAuley's group, and prepared by Zhou et al. (CIKM 2020).
    """
    return _in_order("amazon-toys", spec, data_dir)


def ml_1m_sasrec(spec: DataSpec, data_dir: Path | None) -> DataSpec:
    """The films that each user of MovieLens 1M rated, in order, as in SASRec's paper.

    6,040 users, 3,416 items and 999,611 events. Its default split is `next-item`.
    Made by GroupLens Research, and prepared by Kang and McAuley (ICDM 2018).
    """
    return _in_order("ml-1m-sasrec", spec, data_dir)


def _in_order(name: str, spec: DataSpec, data_dir: Path | None) -> DataSpec:
    check_no_options(spec)
    folder = locate(SEQUENTIAL[name], data_dir)
    events, *attributes = (folder / file for file in SEQUENTIAL[name].files)
    ratings = {"path": events, "format": "lists", "row_order": True}
    return spec.with_defaults(ratings=ratings, item_tags=attributes[0] if attributes else None)
