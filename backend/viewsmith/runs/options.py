"""How a model is to be rendered."""

from dataclasses import dataclass

from viewsmith.exchange.files.box import Box


@dataclass(frozen=True)
class RenderOptions:
    """All that decides a frame, besides the model and the pinhole."""

    box: Box | None = None  # Nothing outside it shows.


PLAIN = RenderOptions()
