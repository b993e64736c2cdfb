import tomllib
from math import inf
from typing import Annotated, ClassVar, Literal

import pytest
from pydantic import Field

from recbench.common.field_help import as_toml, describe_fields
from recbench.common.parameters import Parameters


class Settings(Parameters):
    rank: int = Field(8, ge=1, le=4096)
    """How many factors."""
    neighbors: Annotated[int, Field(ge=0)] | Literal["auto", "all"] = "auto"
    reg: float | None = Field(None, gt=0)
    seeds: list[Annotated[int, Field(ge=0, lt=2**63)]] = Field(default_factory=list)
    shuffle: bool

    search_space: ClassVar = {"reg": {"low": 0.1, "high": 10, "log": True}}


def test_fields_are_described_as_a_study_file_writes_them():
    assert describe_fields(Settings) == [
        ("rank", "8", "integer ≥ 1 and ≤ 4,096", "How many factors.", ""),
        ("neighbors", '"auto"', 'integer ≥ 0 or "auto" or "all"', "", ""),
        ("reg", "", "number > 0", "", "{ low = 0.1, high = 10, log = true }"),
        ("seeds", "", "list, each integer ≥ 0", "", ""),
        ("shuffle", "required", "true or false", "", ""),
    ]


@pytest.mark.parametrize("value", [inf, 1e-6, False, 'a "β"', [1, "auto"], {"low": [0.5]}])
def test_a_shown_value_can_be_pasted_into_a_study(value):
    assert tomllib.loads(f"x = {as_toml(value)}") == {"x": value}
