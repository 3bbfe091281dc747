"""The process entry point. It installs the signal handlers before any slow import."""

import signal
import sys
from types import FrameType


def main() -> None:
    received_signals: list[int] = []

    def exit_on_signal(signal_number: int, _frame: FrameType | None) -> None:
        received_signals.append(signal_number)
        sys.exit(128 + signal_number)  # unwinding removes temporary files

    for name in ("SIGHUP", "SIGINT", "SIGTERM"):
        signal_number = getattr(signal, name, None)  # Windows has no SIGHUP
        # An ignored signal stays ignored, as SIGHUP is under nohup.
        if signal_number and signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, exit_on_signal)
    try:
        from treec import cli

        cli.main()
    finally:
        if received_signals:  # an extension module's import turns the exit into an ImportError
            sys.exit(128 + received_signals[0])


if __name__ == "__main__":
    main()
