"""Finds a cgroup's folder from its path, its systemd unit or its container's id."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loopprof.collectors.errors import LoopprofError, NoMatch, UsageError
from loopprof.collectors.targets.search.candidates import refuse_several

_MOUNTS = Path("/proc/self/mountinfo")
_USUAL_MOUNT = Path("/sys/fs/cgroup")
# A line of /proc/PID/cgroup: `0::PATH` for v2, and `4:memory:PATH` for v1.
_PROC_LINE = re.compile(r"\d+:([^:/]*):(/.*)")
# With the systemd driver, RUNTIME-ID.scope or SLICE:RUNTIME:ID; with cgroupfs, ID or RUNTIME-ID.
_CONTAINER = re.compile(r"(?:.*[-:])?(?<!conmon-)([0-9a-f]{64})(?:\.scope)?")


class _Mount(NamedTuple):
    # The cgroup that is mounted, and where.
    root: Path
    point: Path
    # For v1, these include its controllers.
    options: set[str]

    def folder_of(self, cgroup: Path) -> Path | None:
        if not cgroup.is_relative_to(self.root):
            return None
        folder = self.point / cgroup.relative_to(self.root)
        return folder if os.path.isdir(folder) else None  # noqa: PTH112


def _unescape(field: bytes) -> Path:
    return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: b"%c" % int(code[1], 8), field)))


def _mounts(version: int) -> list[_Mount]:
    kind = b" - cgroup2 " if version == 2 else b" - cgroup "
    lines = _MOUNTS.read_bytes().splitlines()
    return [
        _Mount(_unescape(fields[3]), _unescape(fields[4]), set(os.fsdecode(fields[-1]).split(",")))
        for fields in (line.split() for line in lines if kind in line)
    ]


def _unified_mount() -> _Mount:
    mounts = _mounts(2)
    if not mounts:
        raise LoopprofError(
            "cgroup v2 is not mounted here, and loopprof cannot follow a v1 cgroup. Use -p, "
            "--port or --name."
        )
    # Of those that show the most, the last: it may be mounted over the others.
    return min(reversed(mounts), key=lambda mount: len(mount.root.parts))


def _folders_under(top: Path) -> Iterator[Path]:
    return (Path(folder) for folder, _, _ in os.walk(top))


def _members(top: Path) -> set[str]:
    members: set[str] = set()
    for folder in _folders_under(top):
        with suppress(OSError):
            members.update((folder / "cgroup.procs").read_text().split())
    return members


def _only_in_v1(what: str) -> LoopprofError:
    return LoopprofError(
        f"{what} is only in a cgroup v1 hierarchy, which loopprof cannot follow. Give --cgroup the "
        "path after `0::` in the server's /proc/PID/cgroup or, if that is just /, use -p."
    )


def _by_path(path: Path, unified: _Mount) -> Path | None:
    if path.is_relative_to(unified.point) and os.path.isdir(path):  # noqa: PTH112
        return path
    for legacy in _mounts(1):
        if path.is_relative_to(legacy.point) and os.path.isdir(path):  # noqa: PTH112
            # systemd and container runtimes keep a twin in v2, with the same processes.
            twin = unified.folder_of(legacy.root / path.relative_to(legacy.point))
            if twin and _members(twin) == _members(path):
                return twin
            raise _only_in_v1(str(path))
    # On a hybrid host, a path may have been copied from one that has only v2.
    cgroup = "/" / path.relative_to(_USUAL_MOUNT) if path.is_relative_to(_USUAL_MOUNT) else path
    folder = unified.folder_of(cgroup)
    if not folder and any(legacy.folder_of(cgroup) for legacy in _mounts(1)):
        raise _only_in_v1(str(path))
    return folder


def _by_unit(unit: str, unified: _Mount) -> Path | None:
    names = (unit, f"{unit}.service")
    folders = sorted(folder for folder in _folders_under(unified.point) if folder.name in names)
    # As to systemctl, a bare name means the system's unit, whatever users and containers run.
    of_system = [each for each in folders if each.is_relative_to(unified.point / "system.slice")]
    of_system = [each for each in of_system if each.parent.suffix == ".slice"]
    folders = of_system if len(of_system) == 1 else folders
    if len(folders) > 1:
        refuse_several(f"--cgroup {unit}", list(map(str, folders)), "Give the whole path.")
    return folders[0] if folders else None


def find_cgroup(text: str) -> Path:
    unified = _unified_mount()
    # Given the whole of /proc/PID/cgroup, take the line for v2, which is the last.
    text = text.splitlines()[-1]
    if line := _PROC_LINE.fullmatch(text):
        controllers, text = set(line[1].split(",")), line[2]
        for legacy in _mounts(1):
            if controllers <= legacy.options:
                text = str(legacy.folder_of(Path(line[2])) or text)
    if text.startswith("."):
        folder = _by_path(Path(text).resolve(), unified)
    elif "/" in text:
        folder = _by_path(Path(os.path.normpath("/" + text.lstrip("/"))), unified)
    else:
        folder = _by_unit(text, unified)
    if not folder:
        raise NoMatch(
            f"there is no cgroup {text} under {unified.point}. A service has one only while it "
            "runs, and /proc/PID/cgroup names it."
        )
    return folder


def _containers(mount: _Mount, prefix: str) -> list[Path]:
    folders: dict[str, Path] = {}
    for folder in _folders_under(mount.point):
        name = _CONTAINER.fullmatch(folder.name)
        if not name or not name[1].startswith(prefix):
            continue
        # CRI-O leaves an empty cgroup beside the one that it uses.
        if name[1] not in folders or not _members(folders[name[1]]):
            folders[name[1]] = folder
    return sorted(folders.values())


def find_container(text: str) -> Path:
    # Kubernetes prints an id as containerd://ID.
    prefix = text.rpartition("://")[2].lower()
    if not re.fullmatch(r"[0-9a-f]{1,64}", prefix):
        raise UsageError(
            f"--container takes an id or its first digits, not {text!r}. For a name, use "
            "--container $(docker inspect -f '{{.Id}}' NAME)."
        )
    folders = _containers(_unified_mount(), prefix)
    if len(folders) > 1:
        refuse_several(f"--container {text}", [each.name for each in folders], "Give more digits.")
    if folders:
        return folders[0]
    if any(_containers(legacy, prefix) for legacy in _mounts(1)):
        raise _only_in_v1(f"container {text}")
    raise NoMatch(
        f"no running container has an id that starts with {prefix}. `docker ps`, `podman ps` or "
        "`crictl ps` lists them."
    )
