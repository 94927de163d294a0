"""Handing the open file to a background Blender, and opening it there."""

import glob
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import bpy

from viewsmith.exchange.errors import ViewsmithError

from .marking import is_marked


def save_copy(path: Path, scene: bpy.types.Scene) -> list[str]:
    """Write the file as it is now, saved or not, to `path`. Returns the arguments that open `scene` from there."""
    _refuse_unsaved_images()
    bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True, relative_remap=True, compress=False)
    return [str(path), f"--scene={scene.name}", *(["--trust-scripts"] if _scripts_are_trusted() else [])]


def open_scene(blend: Path | None, name: str | None, *, trust_scripts: bool) -> Any:
    """Without `blend`, the scene comes from the file that is already open."""
    if blend is not None:
        _open_file(blend, trust_scripts)
    elif not bpy.data.filepath:
        raise ViewsmithError("No .blend file was given.", "Name one, as in: viewsmith capture scene.blend --out data.")
    if bpy.context.mode.startswith("EDIT"):  # While it is edited, a mesh hides its data from scripts.
        bpy.ops.object.mode_set(mode="OBJECT")
    scenes = {scene.name: scene for scene in bpy.data.scenes if not is_marked(scene)}
    if name is None:
        return scenes.get(bpy.context.scene.name) or next(iter(scenes.values()), bpy.context.scene)
    if name not in scenes:
        raise ViewsmithError(f'The file has no scene "{name}".', f"Choose one of: {', '.join(scenes)}.")
    return scenes[name]


def refuse_blocked_drivers() -> None:
    """Call it after evaluating a scene: without its drivers it is not the scene that the artist made."""
    if bpy.app.autoexec_fail and bpy.app.autoexec_fail_message.startswith("Driver"):
        raise ViewsmithError(
            f"The scene needs Python that it is not allowed to run ({bpy.app.autoexec_fail_message}).",
            "If you trust the file, pass --trust-scripts, or turn on Preferences > Save & Load > Auto Run Python "
            "Scripts and open it again.",
        )


def missing_files() -> list[str]:
    """The paths of linked libraries and of image files that are not where the open file says."""
    images = [image for image in bpy.data.images if image.source == "FILE" and image.users > image.use_fake_user]
    used = [item for item in (*bpy.data.libraries, *images) if item.filepath and not item.packed_file]
    paths = {bpy.path.abspath(item.filepath, library=item.library) for item in used if not is_marked(item)}
    return sorted(path for path in paths if not Path(path).is_file())


def _open_file(blend: Path, trust_scripts: bool) -> None:
    if not blend.is_file():
        raise ViewsmithError(f"There is no file {blend}.", "Check the path.")
    try:
        bpy.ops.wm.open_mainfile(filepath=str(blend.absolute()), use_scripts=trust_scripts)
    except RuntimeError as error:
        raise ViewsmithError(
            f"Blender {bpy.app.version_string} cannot open {blend}: {str(error).removeprefix('Error: ').strip()}.",
            "Check that it is a whole .blend file, saved by this version of Blender or an older one.",
        ) from error


def _refuse_unsaved_images() -> None:
    """A copy of the file would hold such an image as it was before it was painted on."""
    for image in bpy.data.images:
        painted = image.is_dirty and image.type in {"IMAGE", "UV_TEST"} and not is_marked(image)
        if painted and image.users > image.use_fake_user:
            raise ViewsmithError(
                f'Image "{image.name}" has unsaved changes, which a background render would miss.',
                "Save or pack it, with Image > Save All Images in the image editor.",
            )


def _scripts_are_trusted() -> bool:
    """Whether the preferences let the open file run its Python. The copy lies elsewhere, so it cannot be asked."""
    preferences = bpy.context.preferences
    excluded = any(
        fnmatch(bpy.data.filepath, entry.path if entry.use_glob else f"{glob.escape(entry.path)}*")
        for entry in preferences.autoexec_paths
        if entry.path
    )
    return preferences.filepaths.use_scripts_auto_execute and not excluded and not bpy.app.autoexec_fail
