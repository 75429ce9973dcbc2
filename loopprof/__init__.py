"""Where an event-driven server's CPU goes, system call by system call.

The names below are the whole public API. Every submodule is internal.
"""

# Not from `typing`: a Ctrl-C during an import here would come before __main__ can quieten it.
TYPE_CHECKING = False

__all__ = ["LoopprofError", "Recording", "Report", "export", "record", "render", "report"]

if TYPE_CHECKING:
    from loopprof.api import Recording, export, record, render, report
    from loopprof.collectors.errors import LoopprofError
    from loopprof.reports.model import Report
else:
    # Every command imports this package, and few need all that the API does.
    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'loopprof' has no attribute {name!r}")
        home = "loopprof.collectors.errors" if name == "LoopprofError" else "loopprof.api"
        return getattr(import_module(home), name)

    def __dir__() -> list[str]:
        return __all__
