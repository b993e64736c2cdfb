"""The studies that come with recbench. Listing them needs none of the numeric stack."""

from pathlib import Path

SHIPPED = Path(__file__).parents[1] / "shipped"


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
