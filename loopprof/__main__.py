"""The program's entry. It imports nothing slow until Ctrl-C can end it quietly."""

import signal


def main() -> None:
    # There is nothing to tidy yet, and an import can swallow a KeyboardInterrupt or rename it.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from loopprof import cli

    cli.main()


if __name__ == "__main__":
    main()
