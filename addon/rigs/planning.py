"""From settings and a scene to the cameras of each split."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import bpy
import numpy as np

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.files.transforms import SPLITS
from viewsmith.exchange.options.capture import MAX_VIEWS, CaptureSettings

from ..blender.cameras import camera_of, scene_cameras, shot_cameras, shot_frames, viewport_depsgraph, with_longer_side
from ..blender.surfaces import Array, Part, Surfaces, mesh_shape
from . import viewpoints
from .subject import find_subject, narrowed_to_featured
from .viewpoints import RigContext

PATH_SAMPLES = 96
_SHOT_SPREAD = 0.25  # Training views stray up to 14 degrees from the shot.
_HELD_OUT_SPREAD = 0.1  # Held-out views stay among the training views.
_CANDIDATE_SPREAD = 0.02  # Close to the shot, and never one of its own cameras.


@dataclass(frozen=True)
class RigInputs:
    """What the rigs need from the artist's cameras and objects, read before the scene is staged."""

    cameras: list[Camera]  # The shot, or the scene's own cameras.
    hint: Camera | None  # The active camera, if it is a usable one.
    subject: frozenset[str]
    guide: tuple[Array, Array] | None  # The mesh rig's triangles and face centres.


def read_rig_inputs(scene: bpy.types.Scene, settings: CaptureSettings, path_samples: int = PATH_SAMPLES) -> RigInputs:
    frames = shot_frames(scene)
    path_frames = sorted({frames[round(place)] for place in np.linspace(0, len(frames) - 1, path_samples)})
    cameras, hint = [], None
    if settings.rig == "cameras":
        cameras = [camera_of(obj, scene) for obj in scene_cameras(scene)]
    elif settings.rig == "animation":
        if len(frames) > MAX_VIEWS:
            raise ViewsmithError(f"The shot has over {MAX_VIEWS:,} frames.", "Shorten it, or use the shot rig.")
        cameras = shot_cameras(scene)
    elif settings.rig == "shot":
        cameras = shot_cameras(scene, path_frames)
    with suppress(ViewsmithError):  # The other rigs do without a camera.
        hint = shot_cameras(scene, frames[:1])[0]
        if settings.rig == "auto":
            cameras = shot_cameras(scene, path_frames)
    chosen = [_named_object(scene, name) for name in settings.subject]
    subject = frozenset(obj.name for root in chosen for obj in (root, *root.children_recursive))
    guide = _read_guide(scene, settings.rig_object) if settings.rig == "mesh" else None
    return RigInputs(cameras, hint, subject, guide)


def plan_views(settings: CaptureSettings, inputs: RigInputs, surfaces: Surfaces) -> dict[str, list[Camera]]:
    """The cameras of each split. No two splits share a view."""
    context = _context(settings, inputs, surfaces)
    counts = {"train": settings.views, "val": settings.val_views, "test": settings.test_views}
    if inputs.guide:
        views = iter(
            viewpoints.on_faces(context, viewpoints.centred_lens(settings.size), *inputs.guide, settings.total_views)
        )
        return {split: [next(views) for _ in range(count)] for split, count in counts.items()}
    return {split: _place(context, settings, inputs.cameras, split, count) for split, count in counts.items()}


def plan_candidates(
    settings: CaptureSettings, inputs: RigInputs, surfaces: Surfaces, count: int
) -> tuple[list[Camera], list[Camera]]:
    """`count` views to choose from, and the held-out views. Where there is a shot to follow, those are its frames."""
    if not (shot := shot_to_follow(settings, inputs)):
        splits = plan_views(replace(settings, views=count, val_views=0), inputs, surfaces)
        return splits["train"], splits["test"]
    context = _context(settings, inputs, surfaces)
    picked = [
        viewpoints.covering_lens(each, (each.width, each.height))
        for each in viewpoints.along_path(context, shot, count, 0)
    ]
    candidates = [
        viewpoints.beside(context, camera, index, 0, _CANDIDATE_SPREAD) for index, camera in enumerate(picked)
    ]
    frames = [shot[int((index + 0.5) / settings.test_views * len(shot))] for index in range(settings.test_views)]
    return candidates, list({camera.pixel_from_world.tobytes(): camera for camera in frames}.values())


def shot_to_follow(settings: CaptureSettings, inputs: RigInputs) -> list[Camera]:
    """The cameras that a field is refined for, at the views' size. There are none if it is for all round."""
    if settings.rig == "auto" and not _moves(inputs.cameras):
        return []
    return [_fitted(camera, settings.size) for camera in inputs.cameras]


def _fitted(camera: Camera, size: tuple[int, int]) -> Camera:
    scale = min(size[0] / camera.width, size[1] / camera.height)
    return with_longer_side(camera, round(scale * max(camera.width, camera.height)))


def _context(settings: CaptureSettings, inputs: RigInputs, surfaces: Surfaces) -> RigContext:
    subject = find_subject(surfaces, inputs.hint, inputs.subject)
    if settings.rig == "auto" and inputs.hint and not inputs.subject:
        subject = narrowed_to_featured(subject, surfaces, inputs.hint)
    return RigContext(surfaces, subject)


def _place(
    context: RigContext, settings: CaptureSettings, cameras: list[Camera], split: str, count: int
) -> list[Camera]:
    rig, turn = settings.rig, float(SPLITS.index(split))
    if rig in {"cameras", "animation"}:
        own = [with_longer_side(camera, max(settings.size)) for camera in cameras]
        return own if split == "train" else _near(context, own, split, count)
    lens = viewpoints.centred_lens(settings.size)
    along = []
    if share := _shot_share(context, rig, cameras):
        near = _near(context, cameras, split, int(count * share))
        along = [viewpoints.covering_lens(camera, settings.size) for camera in near]
        # One lens throughout keeps the dataset readable by loaders that know only `camera_angle_x`.
        widest = min(viewpoints.covering_lens(camera, settings.size).fx for camera in cameras)
        lens = viewpoints.centred_lens(settings.size, float(np.clip(widest, lens.fx / 3, lens.fx * 2)))
    above_only = rig == "hemisphere" or (rig == "auto" and context.subject.stands_on_ground)
    return viewpoints.orbit(context, lens, count - len(along), turn, above_only=above_only) + along


def _near(context: RigContext, cameras: list[Camera], split: str, count: int) -> list[Camera]:
    turn = SPLITS.index(split)
    spread, phase = (_SHOT_SPREAD, 0.0) if split == "train" else (_HELD_OUT_SPREAD, 0.5)
    picked = viewpoints.along_path(context, cameras, count, phase)
    return [viewpoints.beside(context, camera, index, turn, spread) for index, camera in enumerate(picked)]


def _shot_share(context: RigContext, rig: str, cameras: list[Camera]) -> float:
    """How many of the views stand beside the artist's camera."""
    if rig != "auto":
        return float(rig == "shot")
    if _moves(cameras):
        return 0.5
    # A still camera sees stretches of the backdrop that views around the subject miss.
    backdrops = context.subject.backdrops
    return 0.25 if cameras and backdrops and context.surfaces.holders(cameras[0].position) <= backdrops else 0.0


def _moves(cameras: list[Camera]) -> bool:
    return any(not np.array_equal(camera.pixel_from_world, cameras[0].pixel_from_world) for camera in cameras)


def _named_object(scene: bpy.types.Scene, name: str) -> Any:
    if name not in scene.objects:
        raise ViewsmithError(f'Scene "{scene.name}" has no object "{name}".', "Check the name in the Outliner.")
    return scene.objects[name]


def _read_guide(scene: bpy.types.Scene, name: str) -> tuple[Array, Array]:
    guide = _named_object(scene, name).evaluated_get(viewport_depsgraph(scene))
    if guide.type != "MESH" or not any(face.area for face in guide.data.polygons):
        raise ViewsmithError(f'"{name}" has no faces to place views on.', "Choose a mesh, such as an ico sphere.")
    part = Part(name, mesh_shape(guide.data), np.array(guide.matrix_world, np.float64))
    faces = [face for face in guide.data.polygons if face.area]
    faces = faces[:: len(faces) // 2000 + 1]
    normals = np.array([face.normal for face in faces]) @ np.linalg.pinv(part.world_from_part[:3, :3])
    centres = np.stack([part.to_world(np.array([face.center for face in faces])), normals], axis=1)
    centres[:, 1] /= np.linalg.norm(normals, axis=1, keepdims=True)
    winding = slice(None, None, -1 if guide.matrix_world.is_negative else 1)
    return part.to_world(part.shape.vertices)[part.shape.triangles[:, winding]], centres
