"""Image, mask and depth files as pixels, exactly as stored: an EXIF rotation is not applied."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.srgb import srgb_from_linear
from viewsmith.images.extras import import_extra
from viewsmith.images.limits import MAX_PIXELS, check_limit

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".exr", ".tif", ".tiff", ".webp", ".bmp", ".tga", ".ppm", ".pgm", ".gif")
# Pillow goes by content, and hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "PPM", "GIF", "TGA")

Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # We refuse what it warns of.


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with _reading(path):
        if _is_exr(path):
            low, high = _open_exr(path, header_only=True).header()["dataWindow"]
            width, height = int(high[0]) - int(low[0]) + 1, int(high[1]) - int(low[1]) + 1
        else:
            with Image.open(path, formats=_FORMATS) as image:
                width, height = image.size
    check_limit(path, width * height, MAX_PIXELS, "pixels")
    return width, height


def exif_orientation(path: Path) -> int:
    """EXIF's code for how viewers turn the stored pixels; 1 is not at all."""
    return _exif(path).get(ExifTags.Base.Orientation, 1)


def exif_lens(path: Path) -> str:
    """The same for photographs from one camera at one zoom."""
    tags = _exif(path)
    return repr([tags.get(ExifTags.Base[name]) for name in ("Model", "FocalLength", "FocalLengthIn35mmFilm")])


def is_plain_picture(path: Path, modes: tuple[str, ...]) -> bool:
    """Whether this is an 8-bit PNG or JPEG in one of these modes, which every tool reads alike."""
    suffixes = {"PNG": (".png",), "JPEG": (".jpg", ".jpeg"), "MPO": (".jpg", ".jpeg")}
    if _is_exr(path):
        return False
    with _reading(path), Image.open(path, formats=_FORMATS) as image:
        named_truly = path.suffix.lower() in suffixes.get(image.format or "", ())
        # The mode that the decoder unpacks from tells 16 bits apart.
        eight_bit = image.format != "PNG" or image.tile[0][3] == image.mode
        return named_truly and eight_bit and image.mode in modes and "transparency" not in image.info


def check_whole(path: Path) -> None:
    """Refuse a plain picture that is cut or damaged, in a fraction of the time that decoding takes."""
    with _reading(path), Image.open(path, formats=_FORMATS) as image:
        if image.format == "PNG":
            image.verify()
        else:
            image.draft(None, (1, 1))
            image.load()


def texts_of_whole_exr(path: Path) -> dict[str, str]:
    """The strings in its header; none if the file is missing, cut short or damaged."""
    try:
        parts = _open_exr(path).parts  # A part whose pixels cannot be read is left out.
    except RuntimeError:
        return {}
    return {key: value for part in parts for key, value in part.header.items() if isinstance(value, str)}


def read_picture(path: Path) -> Image.Image:
    """An "RGB" or "RGBA" image, display-encoded, with straight alpha."""
    with _reading(path):
        if _is_exr(path):
            return _from_linear(_exr_colour(path))
        image = _decode(path)
        if image.mode == "F":
            return _from_linear(np.dstack([np.asarray(image)] * 3))
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
            image = Image.fromarray(((np.asarray(image, np.int32) + 128) // 257).clip(0, 255).astype(np.uint8))
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return image if image.mode == mode else image.convert(mode)


def read_plane(path: Path) -> NDArray[np.float32]:
    """[height, width]: the stored numbers of a depth map or mask; of a colour file, the greatest channel."""
    with _reading(path):
        if path.suffix.lower() == ".npy":
            # Mapping checks the claimed shape against the file's size before anything is allocated.
            values = np.load(path, mmap_mode="r", allow_pickle=False)
            check_limit(path, values.size, MAX_PIXELS, "pixels")
        elif _is_exr(path):
            channels = _exr_channels(path)
            depths = [name for name in channels if name.rpartition(".")[2] == "Z"]
            values = channels[depths[0]] if depths else _exr_colour(path)[..., :3]
        else:
            image = _decode(path)
            values = np.asarray(image if image.mode[0] in "IF" else image.convert("RGB"))
        if values.ndim not in (2, 3) or values.size == 0:
            raise ValueError(f"its shape is {values.shape}")
        return np.array(values if values.ndim == 2 else values.max(axis=2), np.float32)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ViewsmithError, MemoryError):
        raise
    except Exception as error:  # Decoders raise many kinds on a damaged file.
        raise ViewsmithError(
            f"{path} cannot be read as an image ({error}).", "Replace the file, or delete it to leave its view out."
        ) from error


def _decode(path: Path) -> Image.Image:
    with Image.open(path, formats=_FORMATS) as image:
        check_limit(path, image.width * image.height, MAX_PIXELS, "pixels")
        image.load()
        return image


def _exif(path: Path) -> dict[int, Any]:
    if path.suffix.lower() not in (".jpg", ".jpeg"):
        return {}
    with _reading(path), Image.open(path, formats=_FORMATS) as image:
        exif = image.getexif()
        return {**exif.get_ifd(ExifTags.IFD.Exif), **exif}


def _is_exr(path: Path) -> bool:
    return path.suffix.lower() == ".exr"


def _open_exr(path: Path, **options: bool) -> Any:
    return import_extra("OpenEXR", f"Reading {path}").File(os.fspath(path), **options)


def _exr_channels(path: Path) -> dict[str, NDArray[Any]]:
    image_size(path)  # Refuses an absurd header.
    parts = _open_exr(path, separate_channels=True).parts
    return {name: channel.pixels for part in parts for name, channel in part.channels.items()}


def _exr_colour(path: Path) -> NDArray[np.float32]:
    """[height, width, 3 or 4], from plain channels or the "Combined" pass of Blender's multilayer files."""
    stored = _exr_channels(path)
    channels = {name.rpartition("Combined.")[2]: pixels for name, pixels in stored.items()}
    names = ["R", "G", "B"] if "R" in channels else ["Y" if "Y" in channels else "V"] * 3
    if not channels.keys() >= set(names):
        raise ValueError(f"it has no colour among its channels {', '.join(stored)}")
    return np.dstack([channels[name] for name in [*names, "A"] if name in channels]).astype(np.float32)


def _from_linear(premultiplied: NDArray[np.float32]) -> Image.Image:
    pixels = np.nan_to_num(premultiplied, posinf=1)
    colour, alpha = pixels[..., :3], pixels[..., 3:].clip(0, 1)
    if alpha.size:
        colour = np.minimum(colour, alpha) / np.maximum(alpha, 1e-6)
    encoded = srgb_from_linear(colour.clip(0, 1))
    return Image.fromarray(np.rint(np.dstack([encoded, alpha]) * 255).astype(np.uint8))
