"""Rendering a model: sequences into files, and single frames for the render engine."""

from viewsmith.rendering.sequence import Sequence, render_sequence

__all__ = ["Sequence", "render_sequence"]
