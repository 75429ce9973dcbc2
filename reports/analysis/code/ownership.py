"""Tells the user's own code from libraries and runtimes, by its path and its name."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

from loopprof.reports.analysis.code.names import SCRIPT_KINDS, AnyFrame


class Owner(IntEnum):
    """The greater, the more a frame says about what the user should change."""

    NOBODY = 0
    SYSTEM = 1
    RUNTIME = 2
    # What started the event loop, and so is in every stack.
    STARTER = 3
    STANDARD_LIBRARY = 4
    TOP_LEVEL = 5
    PACKAGE = 6
    UNNAMED = 7
    USER = 8


_SYSTEM = re.compile(r"\[vdso\]|/(ld-[^/]*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+)[-.][^/]*)$")
# A static program has libc in its own file.
_SYSTEM_NAME = re.compile(
    r"_(IO|int|dl)_|pthread_|((clock_)?nano|u)?sleep$|(p?(read|write)|recv|send)(v|64|from|to|msg)?$|"
    r"(epoll_p?wait|epoll_ctl|p?poll|select|accept4?|connect|open(64)?|close|f(data)?sync|syscall|"
    r"system|wait(4|pid)|getaddrinfo|[mc]alloc|realloc|c?free|mem(cpy|move|set|cmp))$"
)
_GO_SYSTEM_NAME = re.compile(r"([\w/]+/)?syscall\.|internal/poll\.|net\.\(\*(netFD|conn)\)")
_RUNTIME = re.compile(r"/((lib)?python[\d.]*\w?|(lib)?node(js)?|java|libjvm|libuv)(\.so[\d.]*)?$")
_STANDARD_PATH = re.compile(
    r"^(node:|<frozen |/rustc/|/usr/include/)|/lib(64)?/python3[\d.]*/|/uvloop/|/rustlib/"
)
_PACKAGE_PATH = re.compile(
    r"/(site-packages|dist-packages|node_modules|registry/src|vendor)/|@v\d|\.so[\d.]*$"
)
_GO_PACKAGES = (
    "archive|bufio|bytes|cmp|compress|container|context|crypto|database|encoding|errors|fmt|hash|"
    "html|image|internal|io|iter|log|maps|math|mime|net|os|path|reflect|regexp|runtime|slices|"
    "sort|strconv|strings|sync|syscall|text|time|unicode|unique"
)
_STANDARD_NAME = re.compile(
    rf"<?(std|core|alloc|hashbrown|__gnu_cxx)::|<\S+ as (std|core)::.*>::(call|poll|fmt|from|into)|"
    rf"({_GO_PACKAGES})[./]|__|_start$|(\S+ )?(java|jdk|sun)\.|Interpreter$|StubRoutines"
)
_PACKAGE_NAME = re.compile(
    r"<?((tokio|hyper|axum|tower|futures|parking_lot|serde)(_util|_core|_json)?|mio|boost|asio)::|"
    r"(\S+ )?io\.netty\.|golang\.org/|je_|uv_"
)
# What runs an event loop. Whatever called it is not what the loop is doing.
_DRIVER_PATH = re.compile(r"/(asyncio/(runners|base_events)|uvloop/__init__)\.py$")
_DRIVER_NAME = re.compile(r"(uv_run|ev_run|event_base_loop|tokio::.*::block_on)$")


@lru_cache(maxsize=1 << 16)
def _owner_and_drive(kind: str, name: str, module: str, file: str) -> tuple[Owner, bool]:
    drives = bool(_DRIVER_PATH.search(file) or _DRIVER_NAME.match(name))
    return _owner(kind, name, module, file), drives


def _owner(kind: str, name: str, module: str, file: str) -> Owner:
    if kind in ("kernel", "cut") or not (name or module):
        return Owner.NOBODY
    is_script = kind in SCRIPT_KINDS
    if kind == "native" and (_SYSTEM.search(module) or (not file and _SYSTEM_NAME.match(name))):
        return Owner.SYSTEM
    if _GO_SYSTEM_NAME.match(name):
        return Owner.SYSTEM
    if not is_script and (_RUNTIME.search(module) or "/uvloop/" in module):
        return Owner.RUNTIME
    # A library that lies outside the system's folders is the user's.
    is_installed = module.startswith(("/usr/", "/lib")) or "-packages/" in module
    if _PACKAGE_PATH.search(file) or (is_installed and _PACKAGE_PATH.search(module)):
        is_standard = "/uvloop/" in file or file.startswith("/rust")
        return Owner.STANDARD_LIBRARY if is_standard else Owner.PACKAGE
    if any(map(_STANDARD_PATH.search, (file, module))) or (is_script and not file):
        return Owner.STANDARD_LIBRARY
    if is_script:
        return Owner.TOP_LEVEL if name == "<module>" else Owner.USER
    if _STANDARD_NAME.match(name):
        return Owner.STANDARD_LIBRARY
    return Owner.PACKAGE if _PACKAGE_NAME.match(name) else Owner.USER if name else Owner.UNNAMED


def owners_of(stack: Sequence[AnyFrame]) -> list[Owner]:
    """For each frame, innermost first."""
    facts = [
        _owner_and_drive(frame.kind, frame.function or "", frame.module or "", frame.file or "")
        for frame in stack
    ]
    inside = max((at for at, (_, drives) in enumerate(facts) if drives), default=len(facts))
    owners = [
        owner if at < inside else min(owner, Owner.STARTER) for at, (owner, _) in enumerate(facts)
    ]
    if not any(frame.kind in SCRIPT_KINDS for frame in stack):
        return owners
    # Under an interpreter, native code is a library's, wherever it was installed.
    return [
        owner if frame.kind in SCRIPT_KINDS else min(owner, Owner.PACKAGE)
        for frame, owner in zip(stack, owners, strict=True)
    ]


def own_index(owners: Sequence[Owner]) -> int | None:
    """That of the innermost frame that is the user's own, or as near to it as any is."""
    best = max(owners, default=Owner.NOBODY)
    return owners.index(best) if best else None
