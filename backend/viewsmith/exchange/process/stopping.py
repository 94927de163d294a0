"""How a worker ends: by failing, on Ctrl-C, or when its parent closes its standard input or dies."""

import _thread
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from viewsmith.exchange.errors import explain, wants_traceback
from viewsmith.exchange.process.events import EventSink, Failure

STOPPED_EXIT_CODE = 130
_SECONDS_TO_UNWIND = 1.0
_SECONDS_TO_SAVE = 3.5

_has_work_to_save = threading.Event()


def print_any_text() -> None:
    """Or a path outside the code page, as Windows has for pipes, would fail a job in its closing message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def exit_code_of(work: Callable[[], object], report: EventSink) -> int:
    """Do all of a process's work, and report its failure."""
    try:
        work()
    except KeyboardInterrupt:
        return STOPPED_EXIT_CODE
    except Exception as error:
        if wants_traceback():
            raise
        failure = explain(error)
        report(Failure(failure.message, failure.remedy))
        return 1
    return 0


def take_stdin() -> int:
    """A read pending on descriptor 0 would be shared with children, and on Windows stalls the loading of libraries."""
    descriptor = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return descriptor


def stop_when_stdin_closes() -> None:
    lifeline = take_stdin()

    def wait() -> None:
        while os.read(lifeline, 4096):
            pass

    _stop_after(wait)


def stop_when_parent_ends() -> None:
    """For a launcher that holds no pipe. It has no effect on Windows, where an orphan keeps its parent's number."""
    parent = os.getppid()

    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)

    _stop_after(wait)


def _stop_after(wait: Callable[[], None]) -> None:
    """Treat the end of `wait` as Ctrl-C, and exit by force if that does not soon end the process."""

    def watch() -> None:
        wait()
        _thread.interrupt_main()
        time.sleep(_SECONDS_TO_UNWIND)
        if _has_work_to_save.is_set():
            time.sleep(_SECONDS_TO_SAVE)
        os._exit(STOPPED_EXIT_CODE)

    def report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
        """An interrupt that lands in a library's callback is lost there. The forced exit then does its work."""
        if not isinstance(unraisable.exc_value, KeyboardInterrupt):
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = report_unraisable
    # A shell starts background jobs with Ctrl-C ignored, which `interrupt_main` would honour.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """In this block Ctrl-C, or a scheduler's SIGTERM, only sets the yielded event, so that work can be saved first."""
    requested = threading.Event()
    previous = {number: signal.signal(number, lambda *_: requested.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    _has_work_to_save.set()
    try:
        yield requested
    finally:
        _has_work_to_save.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)
