import shutil
from contextlib import contextmanager

import bpy
import pytest
from addon_scenes import build_scene
from capture_scenes import empty_scene

import viewsmith_addon


@contextmanager
def enabled_addon():
    bpy.ops.wm.read_factory_settings(use_empty=True)
    viewsmith_addon.register()
    try:
        yield
    finally:
        viewsmith_addon.unregister()


@pytest.fixture
def scene():
    """Empty, and without the add-on, as in a background Blender."""
    return empty_scene()


@pytest.fixture
def fresh(tmp_path):
    """A shot that is saved, with nothing captured."""
    with enabled_addon():
        scene = build_scene()
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
        yield scene


@pytest.fixture(scope="session")
def finished_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "before the move"
    folder.mkdir()
    with enabled_addon():
        build_scene()
        bpy.ops.wm.save_as_mainfile(filepath=str(folder / "shot.blend"))
        assert bpy.ops.viewsmith.run_all() == {"FINISHED"}
        bpy.context.scene.viewsmith.compare_every = 2
        assert bpy.ops.viewsmith.compare() == {"FINISHED"}
        bpy.context.scene.viewsmith.show = "field"
        bpy.ops.wm.save_mainfile()
    return folder.rename(folder.with_name("elsewhere"))


@pytest.fixture
def finished(finished_folder, tmp_path):
    """Captured, trained, rendered and compared, then saved, moved and opened again."""
    folder = shutil.copytree(finished_folder, tmp_path / "après le déménagement")
    with enabled_addon():
        bpy.ops.wm.open_mainfile(filepath=str(folder / "shot.blend"))
        yield bpy.context.scene
