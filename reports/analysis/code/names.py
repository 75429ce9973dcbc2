"""What a frame's function is called, and which frames are of one function."""

from functools import lru_cache
from posixpath import basename

from loopprof.collectors.model.stacks import CodeFrame
from loopprof.reports.loop_model import StackFrame

KERNEL = "[kernel]"
SCRIPT_KINDS = "python", "javascript"
_UNNAMED = {
    "kernel": "[kernel code]",
    "python": "[Python code]",
    "javascript": "[JavaScript code]",
    "jit": "[JIT code]",
    "cut": "[unknown callers]",
}

AnyFrame = CodeFrame | StackFrame
# Its name, its module, and where it begins if the name does not tell.
FunctionKey = tuple[str, str, int]


def name_of(frame: AnyFrame) -> str:
    if frame.function:
        return frame.function
    if frame.kind == "native" and frame.module:
        return f"{basename(frame.module)}+{frame.offset:#x}"
    return _UNNAMED.get(frame.kind, _UNNAMED["jit"])


def module_of(frame: CodeFrame) -> str:
    return KERNEL if frame.kind == "kernel" else frame.module


@lru_cache(maxsize=1 << 16)
def function_of(frame: CodeFrame) -> FunctionKey:
    if frame.kind in SCRIPT_KINDS:
        return name_of(frame), frame.module, frame.offset
    # Hosts may keep one program in different folders.
    return name_of(frame), basename(module_of(frame)), 0


def placed(name: str, path: str | None, line: int | None = None) -> str:
    """Such as `load_user (views.py:41)`."""
    place = basename(path or "")
    if not place or name.startswith(("[", f"{place}+")):
        return name
    # Every package has one of these.
    if place.partition(".")[0] in ("__init__", "index", "mod"):
        place = "/".join((path or "").split("/")[-2:])
    return f"{name} ({place}:{line})" if line else f"{name} ({place})"


def label_of(frame: AnyFrame) -> str:
    return placed(name_of(frame), frame.file or frame.module, frame.line if frame.file else None)


def stack_frame(frame: CodeFrame) -> StackFrame:
    return StackFrame(
        function=frame.function or None,
        module=frame.module or None,
        build_id=frame.build_id or None,
        offset=frame.offset,
        kind=frame.kind,
        file=frame.file or None,
        line=frame.line or None,
    )


def evidence_of(culprit: AnyFrame | None) -> dict[str, float | str | None]:
    if not culprit:
        return {}
    file = culprit.file or culprit.module or None
    return {"function": name_of(culprit), "file": file, "line": culprit.line or None}
