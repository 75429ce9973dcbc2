"""A host and a port, as people write them."""

import re

from loopprof.collectors.errors import UsageError

_ADDRESS = re.compile(r"(?:\[([0-9A-Za-z:.%]+)\]|([0-9A-Za-z._-]+)):([0-9]{1,5})")


def parse_listen(text: str) -> tuple[str, int]:
    """A port alone is refused: to other exporters, `:PORT` means every interface."""
    parts = _ADDRESS.fullmatch(text.strip())
    if not parts or int(parts[3]) >= 2**16:
        raise UsageError(
            f"--listen takes an address and a port, not {text!r}. Write it like 127.0.0.1:19100 or "
            "[::1]:19100, or like 0.0.0.0:19100 to serve other hosts."
        )
    return parts[1] or parts[2], int(parts[3])


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
