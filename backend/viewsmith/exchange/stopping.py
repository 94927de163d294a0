"""How a worker stops: on Ctrl-C, or when its parent closes its standard input or dies."""

import _thread
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STOPPED_EXIT_CODE = 130
_SECONDS_TO_UNWIND = 1.0
_SECONDS_TO_SAVE = 3.5

_has_work_to_save = threading.Event()


def stop_when_stdin_closes() -> None:
    """Treat the end of standard input as Ctrl-C, and exit by force if that does not soon end the process."""
    # A read pending on descriptor 0 would be shared with children, and on Windows stalls the loading of libraries.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        while os.read(lifeline, 4096):
            pass
        _thread.interrupt_main()
        time.sleep(_SECONDS_TO_UNWIND)
        if _has_work_to_save.is_set():
            time.sleep(_SECONDS_TO_SAVE)
        os._exit(STOPPED_EXIT_CODE)

    # A shell starts background jobs with Ctrl-C ignored, which `interrupt_main` would honour.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """In this block Ctrl-C sets the yielded event in place of raising, so that work can be saved first."""
    requested = threading.Event()
    previous = signal.signal(signal.SIGINT, lambda *_: requested.set())
    _has_work_to_save.set()
    try:
        yield requested
    finally:
        _has_work_to_save.clear()
        signal.signal(signal.SIGINT, previous)
