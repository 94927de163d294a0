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
    # 5.0 splits passes into parts by default, and then cannot save them unless pixels are square.
    if hasattr(settings, "use_exr_interleave"):
        settings.use_exr_interleave = True


def curves_of(action: Any) -> list[Any]:
    """From 4.4 on, an action keeps its F-curves in layers."""
    if bpy.app.version < (4, 4):
        return list(action.fcurves)
    strips = (strip for layer in action.layers for strip in layer.strips)
    return [curve for strip in strips for bag in strip.channelbags for curve in bag.fcurves]


def is_deprecated(definition: Any) -> bool:
    """From 5.0 on, reading such a property warns."""
    return bool(getattr(definition, "is_deprecated", False))


def can_denoise() -> bool:
    """Some distributions build Cycles without its denoiser, and then fail a render that asks for it."""
    import _cycles

    return bool(_cycles.with_openimagedenoise)
