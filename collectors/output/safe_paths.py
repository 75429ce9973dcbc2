"""Follows a path a step at a time, past no link that another user may have planted.

The kernel's fs.protected_symlinks may be off, and covers only sticky folders.
"""

import errno
import os
import stat
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopprof.collectors.errors import LoopprofError

_MAX_LINKS = 40
_FOLDER_FLAGS = os.O_DIRECTORY | getattr(os, "O_PATH", os.O_RDONLY)
_OTHER_PATH = "Give -o a path in a folder of your own."


@dataclass(frozen=True)
class Place:
    """A name in a folder that is held open, so that no later renaming can redirect it."""

    folder_fd: int
    name: str
    path: Path

    def status(self) -> os.stat_result | None:
        try:
            return os.lstat(self.name, dir_fd=self.folder_fd)
        except FileNotFoundError:
            return None

    def is_in(self, folder: str) -> bool:
        with suppress(OSError):
            return os.path.samestat(os.fstat(self.folder_fd), os.stat(folder))  # noqa: PTH116
        return False

    def is_kernel_link(self) -> bool:
        """A link in /proc leads to an open file or a container's root, whatever its text says."""
        with suppress(OSError):
            in_proc = os.fstat(self.folder_fd).st_dev == Path("/proc/self").stat().st_dev
            return in_proc and stat.S_ISLNK(os.lstat(self.name, dir_fd=self.folder_fd).st_mode)
        return False


def _own_ids(effective_id: int, sudo_variable: str) -> set[int]:
    """Ours, root's, and that of the user who ran us through sudo."""
    invoker = os.environ.get(sudo_variable, "")
    return {0, effective_id, int(invoker) if invoker.isdecimal() and effective_id == 0 else 0}


def _is_own(status: os.stat_result) -> bool:
    # In a user namespace, the real root goes by another number.
    return status.st_uid in {*_own_ids(os.geteuid(), "SUDO_UID"), Path("/").stat().st_uid}


def _others_may_write(folder: os.stat_result) -> bool:
    foreign_group = folder.st_gid not in _own_ids(os.getegid(), "SUDO_GID")
    return bool(folder.st_mode & (stat.S_IWOTH | (stat.S_IWGRP if foreign_group else 0)))


def refuse_if_planted(place: Place, status: os.stat_result, kind: str) -> None:
    """For what would send our output elsewhere. Only root must also doubt a colleague's folder."""
    folder = os.fstat(place.folder_fd)
    if not _others_may_write(folder) and (os.geteuid() != 0 or _is_own(folder)):
        return
    if not _is_own(status):
        raise LoopprofError(f"{place.path} is another user's {kind}. {_OTHER_PATH}")
    if status.st_nlink > 1:
        raise LoopprofError(
            f"{place.path} is a hard link to a {kind}, which anyone may have made. {_OTHER_PATH}"
        )


def _link_text(place: Place, status: os.stat_result) -> Path:
    refuse_if_planted(place, status, "symbolic link")
    text = os.readlink(place.name, dir_fd=place.folder_fd)
    again = place.status()
    if not again or (again.st_ino, again.st_ctime_ns) != (status.st_ino, status.st_ctime_ns):
        raise LoopprofError(f"{place.path} changed while it was being read. {_OTHER_PATH}")
    return Path(text)


def locate(path: Path, before_step: Callable[[Place], None] = lambda _: None) -> Place:
    """Where the path leads. The caller closes `folder_fd`. Raises OSError as open() would."""
    names = deque(path.parts or ["."])
    folder_fd, folder = os.open(path.anchor or ".", _FOLDER_FLAGS), Path()
    links = 0
    try:
        while True:
            name = names.popleft()
            place = Place(folder_fd, name, folder / name)
            before_step(place)
            status = place.status()
            is_kernel_link = place.is_kernel_link()
            if status and stat.S_ISLNK(status.st_mode) and not is_kernel_link:
                if (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                names.extendleft(reversed(_link_text(place, status).parts or ["."]))
            elif names:
                flags = _FOLDER_FLAGS | (0 if is_kernel_link else os.O_NOFOLLOW)
                folder_fd, folder = os.open(name, flags, dir_fd=folder_fd), place.path
                os.close(place.folder_fd)
            else:
                return place
    except BaseException:
        os.close(folder_fd)
        raise


def _make_private_step(place: Place) -> None:
    folder = os.fstat(place.folder_fd)
    is_open_to_others = _others_may_write(folder) and not folder.st_mode & stat.S_ISVTX
    if place.name != "/" and (is_open_to_others or not _is_own(folder)):
        raise LoopprofError(f"another user can replace {place.path}. {_OTHER_PATH}")
    with suppress(FileExistsError):
        os.mkdir(place.name, 0o755, dir_fd=place.folder_fd)


def make_private_folder(path: Path) -> None:
    """Makes it and its parents. As root, only where no other user can plant a link in it later."""
    if os.geteuid() != 0:
        path.mkdir(parents=True, exist_ok=True)
        return
    place = locate(path, _make_private_step)
    try:
        status = os.lstat(place.name, dir_fd=place.folder_fd)
    finally:
        os.close(place.folder_fd)
    if not _is_own(status) or _others_may_write(status):
        raise LoopprofError(f"another user can write in {path}. {_OTHER_PATH}")
