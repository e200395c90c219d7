"""This module shows on a terminal that a slow step is under way."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def progress(label: str) -> Iterator[None]:
    """Shows the elapsed seconds on one line of stderr while the block runs. Logs and pipes get nothing."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    started, finished = time.monotonic(), threading.Event()

    def show_elapsed_seconds() -> None:
        line = f"{label}..."
        while not finished.is_set():
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            finished.wait(1)
            line = f"{label}... {time.monotonic() - started:.0f} s"
        print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)

    counter = threading.Thread(target=show_elapsed_seconds, daemon=True)
    counter.start()
    try:
        yield
    finally:
        finished.set()
        counter.join()
