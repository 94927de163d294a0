"""Readying a scene for training views. It changes the scene for good, so it is for a background Blender's copy."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import bpy

from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.options.capture import CaptureSettings

from ..blender import compat
from ..blender.blend_files import refuse_blocked_drivers
from ..blender.colour import encode_for_srgb
from ..blender.marking import ENGINE, is_marked

T = TypeVar("T")

_SIMULATING_MODIFIERS = {"CLOTH", "DYNAMIC_PAINT", "PARTICLE_SYSTEM", "SOFT_BODY"}


@contextmanager
def only_cameras(scene: Any, guide: str = "") -> Iterator[None]:
    """In this block a change of frame works out the cameras, the guide, and nothing heavy that they do not depend on.

    Cameras and guides are often disabled in viewports, where Blender would not place them at all.
    """
    wanted = [obj for obj in rendered_layer(scene).objects if obj.type == "CAMERA"]
    for obj in wanted + [obj for obj in scene.objects if obj.name == guide]:
        if scene.collection not in obj.users_collection:
            scene.collection.objects.link(obj)
    before = [obj.hide_viewport for obj in scene.objects]
    light = [
        obj.type == "CAMERA" or obj.name == guide or (not obj.data and not obj.is_instancer) for obj in scene.objects
    ]
    with _keyed_visibility_muted(scene), _modifiers_as_rendered(scene, guide):
        _disable_in_viewports(scene, [not each for each in light])
        for obj in wanted:
            obj.update_tag()  # Its evaluated copy may still be disabled by a key.
        try:
            yield
        finally:
            _disable_in_viewports(scene, before)


@contextmanager
def _changed(changes: list[tuple[Any, str, Any]]) -> Iterator[None]:
    """Each is a struct, the name of a property and its value for the length of the block."""
    changes = [(struct, name, value) for struct, name, value in changes if getattr(struct, name) != value]
    undoing = [(struct, name, getattr(struct, name)) for struct, name, _ in changes]
    _apply(changes)
    try:
        yield
    finally:
        _apply(undoing)


def _apply(changes: list[tuple[Any, str, Any]]) -> None:
    for struct, name, value in changes:
        setattr(struct, name, value)
        struct.id_data.update_tag()  # A change to an F-curve would go unnoticed.


def _keyed_visibility_muted(scene: Any) -> AbstractContextManager[None]:
    """A key or a driver would disable a camera again."""
    curves = [curve for action in bpy.data.actions for curve in compat.curves_of(action)]
    curves += [driver for obj in scene.objects if obj.animation_data for driver in obj.animation_data.drivers]
    return _changed([(curve, "mute", True) for curve in curves if curve.data_path == "hide_viewport"])


def _modifiers_as_rendered(scene: Any, guide: str) -> AbstractContextManager[None]:
    """A camera may be shrinkwrapped or parented to a surface that is coarser in the viewport."""
    modifiers = [modifier for obj in scene.objects if obj.name != guide for modifier in obj.modifiers]
    changes = [(modifier, "show_viewport", modifier.show_render) for modifier in modifiers]
    changes += [(modifier, "levels", modifier.render_levels) for modifier in modifiers if modifier.type == "SUBSURF"]
    return _changed([*changes, (scene.render, "simplify_subdivision", scene.render.simplify_subdivision_render)])


def _disable_in_viewports(scene: Any, disabled: list[bool]) -> None:
    """All at once, since each assignment has Blender go through every collection. One then tells it of the change."""
    scene.objects.foreach_set("hide_viewport", disabled)
    for obj in scene.objects[:1]:
        obj.hide_viewport = obj.hide_viewport


def freeze(scene: bpy.types.Scene, frame: int) -> None:
    # A simulation that is not baked knows a frame only by way of those before it.
    first = min(scene.frame_start, frame) if _simulates(scene) else frame
    for step in range(first, frame + 1):
        scene.frame_set(step)


def stage(scene: bpy.types.Scene, settings: CaptureSettings) -> None:
    """Set the render up for plain, whole views through a camera of our own."""
    _hide_what_is_not_the_scene(scene, settings.guide)
    _choose_engine(scene, _engine(scene, settings), settings.samples)
    _switch_off_effects(scene)
    _keep_one_layer(scene)
    encode_for_srgb(scene)
    if settings.world != "scene":
        scene.render.film_transparent = settings.world == "transparent"
    for marker in scene.timeline_markers:
        marker.camera = None
    scene.camera = bpy.data.objects.new("Viewsmith View", bpy.data.cameras.new("Viewsmith View"))


def final_samples(scene: bpy.types.Scene, settings: CaptureSettings) -> int:
    """What the artist's own render takes."""
    return scene.cycles.samples if _engine(scene, settings) == "CYCLES" else scene.eevee.taa_render_samples


def rendered_layer(scene: bpy.types.Scene) -> bpy.types.ViewLayer:
    """The layer whose picture F12 would give without the compositor."""
    active = scene.view_layers.get(bpy.context.view_layer.name)
    if active and (active.use or scene.render.use_single_layer):
        return active
    return next((layer for layer in scene.view_layers if layer.use), scene.view_layers[0])


def render_still(scene: bpy.types.Scene) -> None:
    """Ctrl-C waits for the end. Inside an engine it would be swallowed, and leave half a picture as the result."""
    interrupts = []
    previous = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        with bpy.context.temp_override(scene=scene):  # The operator's own `scene` takes the active scene's frame.
            bpy.ops.render.render()
    finally:
        signal.signal(signal.SIGINT, previous or signal.default_int_handler)
    if interrupts:
        raise KeyboardInterrupt


def with_render_depsgraph(scene: Any, read: Callable[[bpy.types.Depsgraph], T]) -> T:
    """Call `read` on the scene as it renders, with render visibility, modifiers and levels of detail.

    Only a render engine is shown that, so this is one for a moment.
    """
    results: list[T] = []
    errors: list[Exception] = []

    class Reader(bpy.types.RenderEngine):
        bl_idname = "VIEWSMITH_READER"
        bl_label = "Viewsmith Reader"

        def render(self, depsgraph: Any) -> None:  # type: ignore[override]
            try:
                results.append(read(depsgraph))
            except Exception as error:  # Blender would only print it.
                errors.append(error)

    render, engine = scene.render, scene.render.engine
    render.use_persistent_data = False
    render.resolution_x, render.resolution_y, render.resolution_percentage = 16, 16, 100
    bpy.utils.register_class(Reader)
    try:
        render.engine = Reader.bl_idname
        render_still(scene)
    finally:
        render.engine = engine
        bpy.utils.unregister_class(Reader)
    if errors:
        raise errors[0]
    refuse_blocked_drivers()
    return results[0]


def _simulates(scene: bpy.types.Scene) -> bool:
    nodes = (node for group in bpy.data.node_groups if group.users for node in group.nodes)
    return (
        scene.rigidbody_world is not None
        or any(modifier.type in _SIMULATING_MODIFIERS for obj in scene.objects for modifier in obj.modifiers)
        or any(node.bl_idname == "GeometryNodeSimulationOutput" for node in nodes)
    )


def _hide_what_is_not_the_scene(scene: bpy.types.Scene, guide: str) -> None:
    for obj in list(scene.objects):
        if is_marked(obj) or obj.name == guide:
            obj.hide_render = True
    for collection in scene.collection.children_recursive:
        collection.hide_render |= is_marked(collection)


def _engine(scene: bpy.types.Scene, settings: CaptureSettings) -> str:
    """Never our own: a field must not become its own truth."""
    engine = settings.engine or scene.render.engine
    return "CYCLES" if engine == ENGINE else compat.engine_identifier(engine)


def _choose_engine(scene: Any, engine: str, samples: int) -> None:
    try:
        scene.render.engine = engine
    except TypeError as error:
        raise ViewsmithError(
            f'This Blender has no render engine "{engine}".', "Choose CYCLES, BLENDER_EEVEE or BLENDER_WORKBENCH."
        ) from error
    scene.eevee.taa_render_samples = samples
    cycles = scene.cycles
    cycles.samples, cycles.time_limit, cycles.use_layer_samples = samples, 0, "IGNORE"
    cycles.use_denoising &= compat.can_denoise()
    cycles.use_animated_seed = False
    # What is culled for one view would be missing from the next.
    cycles.use_camera_cull = cycles.use_distance_cull = False


def _switch_off_effects(scene: bpy.types.Scene) -> None:
    render = scene.render
    render.use_border = render.use_motion_blur = render.use_multiview = render.use_freestyle = False
    render.use_compositing = render.use_sequencer = render.use_render_cache = False
    render.dither_intensity = 0
    compat.set_file_format(render.image_settings, "PNG")  # A video format has demands even if nothing is written.
    # Stamps are burnt into the picture or, with the file's path and the machine's name, written beside it.
    _switch_off(render, "use_stamp")


def _keep_one_layer(scene: bpy.types.Scene) -> None:
    kept = rendered_layer(scene)
    scene.render.use_single_layer = False
    for layer in scene.view_layers:
        layer.use = layer == kept
    _switch_off(kept, "use_pass_")
    kept.use_pass_combined = True
    kept.cycles.denoising_store_passes = False


def _switch_off(settings: Any, prefix: str) -> None:
    for name, definition in settings.bl_rna.properties.items():
        if name.startswith(prefix) and definition.type == "BOOLEAN" and not definition.is_readonly:
            setattr(settings, name, False)
