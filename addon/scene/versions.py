"""Everything about capturing that differs between Blender 4.2 and 5.x, or between builds."""

from typing import Any

import bpy

EEVEE = "BLENDER_EEVEE" if bpy.app.version >= (5, 0) else "BLENDER_EEVEE_NEXT"


def engine_identifier(name: str) -> str:
    """Either spelling of Eevee becomes the one that this Blender knows."""
    return EEVEE if name.startswith("BLENDER_EEVEE") else name


def set_file_format(settings: Any, file_format: str) -> None:
    """From 5.0 on, the media type limits the formats on offer."""
    if hasattr(settings, "media_type"):
        settings.media_type = "MULTI_LAYER_IMAGE" if file_format == "OPEN_EXR_MULTILAYER" else "IMAGE"
    settings.file_format = file_format


def is_deprecated(definition: Any) -> bool:
    """From 5.0 on, reading such a property warns."""
    return bool(getattr(definition, "is_deprecated", False))


def can_denoise() -> bool:
    """Some distributions build Cycles without its denoiser, and then fail a render that asks for it."""
    import _cycles

    return bool(_cycles.with_openimagedenoise)
