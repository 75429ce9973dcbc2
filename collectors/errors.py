"""The failures that a user can act on."""


class LoopprofError(Exception):
    """A failure whose message names the cause and the fix."""


class UsageError(LoopprofError):
    """The arguments are wrong, whatever the state of the host."""
