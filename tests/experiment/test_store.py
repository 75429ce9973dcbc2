"""The folders that `experiment` and `load --write-files` write in."""

import os

import pytest

from loopprof.collectors.errors import LoopprofError
from loopprof.lab.experiment.store import opened_store
from loopprof.lab.specweb import write_file_set
from loopprof.runs.files import read_run

pytestmark = pytest.mark.untimed


def open_store(folder):
    with opened_store(folder):
        pass


@pytest.mark.parametrize("write_in", [open_store, write_file_set])
def test_what_another_user_planted_in_a_shared_folder_is_refused(root, tmp_path, write_in):
    shared, precious = tmp_path / "shared", tmp_path / "precious"
    for folder in shared, precious, shared / "theirs":
        folder.mkdir()
    shared.chmod(0o1777)
    (shared / "link").symlink_to(precious)
    (shared / ".loopprof").touch()
    for name in "theirs", "link":
        os.lchown(shared / name, 12345, 12345)
    for name in "theirs", "theirs/new", "link", "link/new", ".":
        with pytest.raises(LoopprofError, match="folder of your own"):
            write_in(shared / name)
    assert [*precious.iterdir(), *(shared / "theirs").iterdir()] == []
    open_store(shared / "new/results")


@pytest.mark.parametrize(
    ("text", "fix"),
    [('{"format": 2, "client": []}', "Upgrade"), ('{"x": ' + "[" * 100_000, "damaged")],
    ids=["later", "nested"],
)
def test_a_run_that_cannot_be_read_says_why(tmp_path, text, fix):
    (tmp_path / "1.run.json").write_text(text)
    with pytest.raises(LoopprofError, match=fix):
        read_run(tmp_path / "1.run.json")
