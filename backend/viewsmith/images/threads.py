"""Working on many pictures at once. Decoders, compressors and our kernels all release the GIL."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from viewsmith.exchange.process.events import EventSink, progress_of

_BYTES_IN_FLIGHT = 2_500_000_000
_MOST_THREADS = 16
_SECONDS_BETWEEN_REPORTS = 0.1

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")


@dataclass(frozen=True)
class Stage:
    name: str
    count: int
    bytes_each: int  # About how much memory the work on one item takes.


def in_threads(
    work: Callable[[_Item], _Outcome], items: Iterable[_Item], stage: Stage, report: EventSink
) -> Iterator[_Outcome]:
    """The outcomes, in order. `items` is drawn on the caller's thread, so making one overlaps the work on others."""
    threads = max(1, min(os.cpu_count() or 1, _MOST_THREADS, _BYTES_IN_FLIGHT // max(1, stage.bytes_each)))
    started = reported = time.monotonic()
    with closing(_outcomes(work, items, threads)) as outcomes:
        for done, outcome in enumerate(outcomes, 1):
            now = time.monotonic()
            if now - reported > _SECONDS_BETWEEN_REPORTS or done == stage.count:
                reported = now
                report(progress_of(stage.name, done, stage.count, (now - started) / done))
            yield outcome


def _outcomes(
    work: Callable[[_Item], _Outcome], items: Iterable[_Item], threads: int
) -> Generator[_Outcome, None, None]:
    pending: deque[Future[_Outcome]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while pending and (pending[0].done() or len(pending) >= 2 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
