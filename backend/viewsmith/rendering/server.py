"""The process behind the render engine. It keeps a field loaded, and renders what it is asked for."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.files.box import Box
from viewsmith.exchange.files.run_record import read_record
from viewsmith.exchange.files.view_table import ViewTable
from viewsmith.exchange.process.events import EventSink
from viewsmith.exchange.process.requests import FieldRef, Pixels, RenderRequest, Reply
from viewsmith.exchange.process.stopping import take_stdin
from viewsmith.runs.options import RenderOptions


def serve(report: EventSink) -> None:
    """Answer requests until standard input closes."""
    requests = _requests()  # Before torch is imported, so that the parent is never outlived by those seconds.
    from viewsmith.devices.selection import choose_device
    from viewsmith.rendering.linear import far_where_unseen, linear_premultiplied
    from viewsmith.runs.model import Model, load_run

    load_view = lru_cache(maxsize=1)(ViewTable.load)

    @lru_cache(maxsize=1)
    def load_model(run: Path, device: str, revision: int) -> Model:
        return load_run(run, choose_device(device, read_record(run).method, report))

    @lru_cache(maxsize=1)
    def renderer(source: FieldRef) -> Callable[[Camera], Pixels]:
        model, view = load_model(Path(source.run), source.device, source.revision), load_view(Path(source.view_table))
        options = RenderOptions(Box(np.array(source.box)) if source.box else None)

        def render(camera: Camera) -> Pixels:
            frame = model.render(camera, options)
            pixels = linear_premultiplied(view, frame.rgba.cpu().numpy(), channels=5)
            pixels[..., 4] = far_where_unseen(frame.depth.cpu().numpy())
            return pixels

        return render

    warm = None
    for request in requests:
        render = renderer(request.source)
        if render is not warm:  # The first call loads kernels and inverts the view, and must not set the pace.
            warm = render
            render(request.camera.resized(2, 2))
        started = time.perf_counter()
        pixels = render(request.camera)
        Reply(pixels, time.perf_counter() - started).put(request.reply)


def _requests() -> Iterator[RenderRequest]:
    lines: SimpleQueue[bytes] = SimpleQueue()
    pipe = take_stdin()

    def listen() -> None:
        for line in os.fdopen(pipe, "rb"):
            lines.put(line)
        os._exit(0)  # There is nothing to save, and a frame in hand may take long.

    threading.Thread(target=listen, daemon=True).start()
    return (RenderRequest.decode(line.decode()) for line in iter(lines.get, None))
