"""Keys ignore what cannot change a result, and nothing else."""

import pytest

from recbench.common.source_code import code_digest, code_of, modules_behind

SOURCE = '''"""A module."""
LIMIT = 1  # a comment
QUERY = str(
    """select # all"""
)
class Model:
    """A class."""
    rank: int = 2
    """A parameter."""
    def fit(self, a, b=0.0):
        """A method."""
        assert a
        if a:
            a = -a
        return a - b
'''


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("a comment", "another", False),
        ("A module.", "Text\nof two lines.", False),
        ('    """A class."""\n', "", False),
        ("A parameter.", "The rank.", False),
        ("A method.", "Fits.", False),
        ("a - b", "(a\n\n- b)", False),
        ("# all", "# some", True),
        ("LIMIT = 1", "LIMIT = 1.0", True),
        ("LIMIT = 1", "LIMIT = True", True),
        ("LIMIT = 1", "LIMIT = '1'", True),
        ("rank: int", "rank: float", True),
        ("a - b", "b - a", True),
        ("a - b", "a + b", True),
        ("assert a", "assert b", True),
        ("        return", "            return", True),
        ("return a - b", "return a -", True),
    ],
)
def test_only_edits_to_what_runs_count(old, new, counts):
    assert old in SOURCE
    before, after = code_of(SOURCE.encode()), code_of(SOURCE.replace(old, new).encode())
    assert (before.digest != after.digest) == counts


def test_docstrings_count_in_a_file_that_reads_them():
    assert code_of(b'"1"\nx = int(__doc__)').digest != code_of(b'"2"\nx = int(__doc__)').digest


@pytest.mark.parametrize(
    ("statement", "module"),
    [
        ("import recbench.a.b as c", "recbench.a.b"),
        ("from recbench.a import (\n    x,  # (y)\n    b,\n)", "recbench.a.b"),
        ("def f():\n    if x: from recbench.a.b import c", "recbench.a.b"),
        ("from . import b", "recbench.study.running.b"),
        ("from ..file.spec import Stop", "recbench.study.file.spec"),
        ("import_module('recbench.a')", "recbench.a"),
    ],
)
def test_every_form_of_import_is_followed(statement, module):
    assert module in code_of(statement.encode()).imports_in("recbench.study.running")


def test_a_module_that_has_moved_is_an_error_and_not_an_empty_key():
    assert "recbench.common.hashing" in modules_behind("recbench.common.source_code")
    with pytest.raises(ModuleNotFoundError):
        code_digest("recbench.common.moved")
