"""Words that both messages and reports need."""

from collections.abc import Sequence

MAX_LISTED = 8


def listed(items: Sequence[str], limit: int = MAX_LISTED) -> str:
    rest = len(items) - limit
    return ", ".join(items[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def encoding_hint(text: str | bytes) -> str | None:
    """For a file that could not be read: the cause and the fix, if it looks like UTF-16."""
    # Its byte order mark is two bytes that UTF-8 does not have.
    if text[:2] != "\ufffd\ufffd" or "\0" not in (text[2:3], text[3:4]):
        return None
    return (
        "It is in UTF-16, which PowerShell's `>` writes. Save it as UTF-8, as with "
        "`iconv -f UTF-16 -t UTF-8`."
    )
