import errno
import os
import subprocess
import sys

import pytest

from recbench.common.errors import InputError, RunError
from recbench.saved.output import Output


def test_files_stay_owned_across_runs(tmp_path):
    with Output(tmp_path) as output:
        output.write("tables/a.md", "マリス")
        output.write("b.txt", b"one")
    with Output(tmp_path) as output:
        assert output.written("tables/") == ["tables/a.md"]
        assert (tmp_path / "tables/a.md").read_bytes() == "マリス".encode()
        output.write("b.txt", b"two")
        output.remove("tables/a.md")
        assert output.written() == ["b.txt"]
    assert (tmp_path / "b.txt").read_bytes() == b"two"
    assert sorted(path.name for path in tmp_path.iterdir()) == [".recbench", "b.txt"]


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path):
    code = (
        "import sys; from recbench.saved.output import Output\n"
        "with Output(sys.argv[1]): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as first:
        assert first.stdout.readline()
        with pytest.raises(InputError, match="another run"), Output(tmp_path):
            pass
        first.kill()
    with Output(tmp_path) as output:
        with pytest.raises(InputError, match="another run"), Output(tmp_path):
            pass
        output.write("a", "still locked by this one")


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_with_no_locks_is_named_as_the_cause(tmp_path, monkeypatch, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with pytest.raises(RunError, match="has no file locks") as error, Output(tmp_path):
        pass
    assert "space" not in str(error.value)


@pytest.mark.parametrize("blocked", ["mine", "mine/below", "folder"])
def test_a_foreign_file_is_never_replaced_or_removed(tmp_path, blocked):
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "folder").mkdir()
    with Output(tmp_path) as output:
        with pytest.raises(InputError, match="did not write"):
            output.check_free(["free", blocked])
        with pytest.raises(InputError, match="did not write"):
            output.change({"free": "x", blocked: "x"})
        output.remove(blocked)
    assert (tmp_path / "mine").read_text() == "mine"
    assert (tmp_path / "folder").is_dir()
    assert not (tmp_path / "free").exists()


def test_a_name_is_given_up_once_the_user_deletes_the_file(tmp_path):
    with Output(tmp_path) as output:
        output.write("a", "ours")
    (tmp_path / "a").unlink()
    with Output(tmp_path):
        pass
    (tmp_path / "a").write_text("mine")
    with Output(tmp_path) as output, pytest.raises(InputError):
        output.write("a", "ours")


def test_edits_are_set_aside(tmp_path):
    with Output(tmp_path) as output:
        output.write("tables/a.tex", "ours")
        (tmp_path / "tables/a.tex").write_text("first edit")
        output.write("tables/a.tex", "ours")
        (tmp_path / "tables/a.tex").write_text("second edit")
        output.remove("tables/a.tex")
    kept = [(tmp_path / place).read_text() for place in output.set_aside]
    assert kept == ["first edit", "second edit"]
    assert not (tmp_path / "tables").exists()


def test_write_unless_edited(tmp_path):
    (tmp_path / "foreign.toml").write_text("mine")
    with Output(tmp_path) as output:
        assert not output.write_unless_edited("foreign.toml", "ours")
        assert output.write_unless_edited("study.toml", "one")
        assert output.write_unless_edited("study.toml", "two")
    assert (tmp_path / "study.toml").read_text() == "two"
    (tmp_path / "study.toml").write_text("mine")
    with Output(tmp_path) as output:
        assert not output.write_unless_edited("study.toml", "three")
    assert {path.read_text() for path in tmp_path.glob("*.toml")} == {"mine"}


@pytest.mark.parametrize(
    "relative",
    ["", ".", "../x", "a/../../x", "{root}/x", "a\\..\\x", "c:x", ".recbench/lock", "\0"],
)
def test_no_path_leaves_the_folder(tmp_path, relative):
    relative = relative.format(root=tmp_path)
    with Output(tmp_path / "out") as output:
        with pytest.raises(InputError, match="inside the output folder"):
            output.write(relative, "x")
        with pytest.raises(InputError, match="inside the output folder"):
            output.remove(relative)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_links_inside_are_not_followed(tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    with Output(out) as output:
        output.change({"tables/a": "ours", "b": "ours"})
        (out / "tables").rename(elsewhere)
        (out / "tables").symlink_to(elsewhere)
        (out / "b").unlink()
        (out / "b").symlink_to(elsewhere / "a")
        (out / "dangling").symlink_to(elsewhere / "new")
        for name in ("tables/a", "tables/new", "b", "dangling"):
            with pytest.raises(InputError, match="in the way"):
                output.write(name, "x")
            output.remove(name)
    assert {path.name: path.read_text() for path in elsewhere.iterdir()} == {"a": "ours"}
    assert (out / "b").is_symlink()


def test_the_folder_itself_may_be_a_link_but_not_a_file(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with Output(tmp_path / "link") as output:
        output.write("a", "x")
    for path in (tmp_path / "real/a", tmp_path / "real/a/below"):
        with pytest.raises(InputError, match="not a folder"), Output(path):
            pass


def test_a_cut_ledger_line_costs_only_that_line(tmp_path):
    with Output(tmp_path) as output:
        output.write("a", "x")
        with (tmp_path / ".recbench/ledger.jsonl").open("ab") as ledger:
            ledger.write(b'\n{"format_version": 1, "files": {"b": [nu')
        output.write("c", "x")
    with Output(tmp_path) as output:
        assert output.written() == ["a", "c"]


def test_a_folder_of_a_later_format_is_left_alone(tmp_path):
    (tmp_path / ".recbench").mkdir()
    (tmp_path / ".recbench/ledger.jsonl").write_text('{"format_version": 99, "files": {}}')
    for _ in range(2):  # the refusal releases the lock
        with pytest.raises(InputError, match="newer recbench"), Output(tmp_path):
            pass
