"""The line that asks where to save."""

import os
from datetime import datetime
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen
from textual.widgets import Input


class SavePrompt(ModalScreen[Path | None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss")]
    DEFAULT_CSS = """
    SavePrompt { align-vertical: bottom; background: transparent; }
    SavePrompt Input, SavePrompt Input:focus { border: round ansi_cyan; background: ansi_default; }
    SavePrompt Input > .input--selection, SavePrompt Input > .input--cursor {
        color: ansi_default; background: ansi_default; text-style: reverse;
    }
    """

    def compose(self) -> ComposeResult:
        field = Input(f"loopprof-{datetime.now():%Y%m%d-%H%M%S}.loopprof")
        field.border_title = "Save all that was seen as"
        field.border_subtitle = "Enter saves, Esc cancels"
        field.cursor_blink = False
        yield field

    def on_input_submitted(self, event: Input.Submitted) -> None:
        name = event.value.strip()
        # Path.expanduser raises for a user who does not exist.
        self.dismiss(Path(os.path.expanduser(name)) if name else None)  # noqa: PTH111
