"""As root, -o is never led astray by what another user put in a shared folder."""

import os
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from loopprof.collectors.errors import LoopprofError
from loopprof.collectors.output.file import OutputFile
from loopprof.collectors.output.safe_paths import make_private_folder
from support.cli import LOOPPROF, assert_refused, losses, report_of, run

pytestmark = [pytest.mark.untimed, pytest.mark.usefixtures("root")]
STRANGER = 54321


@pytest.fixture(params=["sticky", "open", "group", "theirs"])
def shared(request, tmp_path):
    folder = tmp_path / "shared"
    folder.mkdir()
    folder.chmod({"sticky": 0o1777, "open": 0o777, "group": 0o775, "theirs": 0o755}[request.param])
    os.chown(folder, STRANGER if request.param == "theirs" else 0, STRANGER)
    return folder


@pytest.fixture
def precious(tmp_path):
    """A file in a folder of root's. Both must be as they were after the test."""
    file = tmp_path / "etc/precious"
    file.parent.mkdir()
    file.write_text("precious")
    yield file
    assert (list(file.parent.iterdir()), file.read_text()) == ([file], "precious")


def plant_link(link, target):
    link.symlink_to(target)
    os.lchown(link, STRANGER, STRANGER)


def write(path):
    with OutputFile(path) as output:
        output.write(b"result")


def test_a_planted_symbolic_link_is_refused_wherever_it_stands(shared, precious, tmp_path):
    plant_link(shared / "file", precious)
    plant_link(shared / "dangling", precious.with_name("new"))
    plant_link(shared / "folder", precious.parent)
    (tmp_path / "own").symlink_to("shared/file")
    for path in "file", "dangling", "folder/precious", "folder/new", "folder/../etc/new", "../own":
        with pytest.raises(LoopprofError, match="another user's symbolic link"):
            write(shared / path)


def test_a_planted_fifo_is_refused(shared):
    os.mkfifo(shared / "fifo")
    os.chown(shared / "fifo", STRANGER, STRANGER)
    with pytest.raises(LoopprofError, match="another user's FIFO"):
        write(shared / "fifo")


def test_nothing_is_written_through_a_hard_link(shared, precious, tmp_path):
    (shared / "file").hardlink_to(precious)
    write(shared / "file")
    assert (shared / "file").read_text() == "result"

    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link").symlink_to(precious)
    for name in "fifo", "link":
        os.link(tmp_path / name, shared / name, follow_symlinks=False)
        with pytest.raises(LoopprofError, match="hard link"):
            write(shared / name)


def test_links_planted_between_the_check_and_the_write_lead_nowhere(shared, precious):
    (shared / "folder").mkdir()
    with OutputFile(shared / "folder/precious") as first, OutputFile(shared / "out") as second:
        (shared / "folder").rename(shared / "moved")
        plant_link(shared / "folder", precious.parent)
        plant_link(shared / "out", precious)
        plant_link(shared / "out.old", precious)
        first.write(b"result")
        second.write(b"result")
    assert (shared / "moved/precious").read_text() == (shared / "out").read_text() == "result"


def test_our_own_links_and_the_sudo_users_are_followed(shared, tmp_path, monkeypatch):
    (shared / "folder").symlink_to("..")
    (shared / "latest").symlink_to("folder/real")
    for _ in "new", "replaced":
        write(shared / "latest")
    assert ((shared / "latest").is_symlink(), (tmp_path / "real").read_text()) == (True, "result")

    plant_link(shared / "theirs", tmp_path / "other")
    monkeypatch.setenv("SUDO_UID", str(STRANGER))
    write(shared / "theirs")
    assert (tmp_path / "other").read_text() == "result"


def test_a_folder_of_results_is_made_only_where_nobody_else_can_reach(shared, precious):
    plant_link(shared / "link", precious.parent)
    (shared / "planted").mkdir()
    os.chown(shared / "planted", STRANGER, STRANGER)
    for name in "link", "link/results", "planted", "planted/results", ".":
        with pytest.raises(LoopprofError, match="another user"):
            make_private_folder(shared / name)
    if shared.stat().st_mode == 0o41777:
        make_private_folder(shared / "new/results")
        assert (shared / "new/results").is_dir()
    else:
        with pytest.raises(LoopprofError, match="another user can replace"):
            make_private_folder(shared / "new")


def test_the_commands_refuse_before_they_start(tmp_path, precious):
    tmp_path.chmod(0o1777)
    plant_link(tmp_path / "link", precious.parent)
    result = run("record", "-o", "link/out", "--", "touch", precious.with_name("ran"), cwd=tmp_path)
    assert_refused(result, 1, "link is another user's symbolic link")
    result = run("experiment", "mechanisms", "--quick", "-o", "link/out", cwd=tmp_path)
    assert_refused(result, 1, "link is another user's symbolic link")


def test_the_default_name_steps_past_planted_links(tmp_path, precious):
    tmp_path.chmod(0o1777)
    now = datetime.now()
    for seconds in range(120):
        stem = f"loopprof-{now + timedelta(seconds=seconds):%Y%m%d-%H%M%S}"
        plant_link(tmp_path / f"{stem}.loopprof", precious.with_name("new"))
    assert run("record", "--", "true", cwd=tmp_path).returncode == 0
    (made,) = tmp_path.glob("*-2.loopprof")
    assert report_of(made)["complete"]


def test_standard_output_and_the_null_device_work(profile):
    write(Path("/dev/null"))
    profile.write_text(run("record", "-o", "/dev/stdout", "--", "true").stdout)
    assert losses(report_of(profile)["lost"]) == {}

    log = profile.with_name("log")
    log.write_text("earlier\n")
    with log.open("a") as output:
        subprocess.run(
            [LOOPPROF, "report", profile, "-o", "/dev/stdout"], stdout=output, check=True
        )
    assert log.read_text() == "earlier\n" + run("report", profile).stdout
