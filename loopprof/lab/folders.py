"""Makes a folder to write many files in, where no other user can have planted a link."""

import os
import stat
from pathlib import Path

from loopprof.collectors.errors import LoopprofError


def _is_shared(folder: Path) -> bool:
    """As /tmp is."""
    shared = stat.S_ISVTX | stat.S_IWOTH
    return folder.stat().st_mode & shared == shared


def make_own_folder(folder: Path) -> None:
    """Each part is made before it is checked, since a name in a shared folder is then ours."""
    trusted = {"0", str(os.geteuid()), os.environ.get("SUDO_UID")}
    whole = folder.absolute()
    for part in [*reversed(whole.parents), whole]:
        if not os.path.lexists(part):
            part.mkdir()
        if _is_shared(part.parent) and str(part.lstat().st_uid) not in trusted:
            raise LoopprofError(
                f"{part} belongs to another user, who could choose what loopprof overwrites. "
                "Give a new folder."
            )
    if _is_shared(whole):
        raise LoopprofError(f"every user can write in {folder}. Give a new folder inside it.")
