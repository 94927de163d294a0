"""Whether the open file may have been edited, which a job that renders from a copy of it needs to know."""

from collections.abc import Iterator
from contextlib import contextmanager

import bpy


class Edits:
    pending = False  # Set whenever Blender evaluates a change, even one that does not show in a render

    def take(self) -> bool:
        bpy.context.view_layer.update()
        pending, self.pending = self.pending, False
        return pending

    @contextmanager
    def our_own(self) -> Iterator[None]:
        """What is changed in this block does not count."""
        pending = self.take()
        try:
            yield
        finally:
            self.take()
            self.pending = pending


edits = Edits()
