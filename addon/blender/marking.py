"""The names that Viewsmith leaves in .blend files, none of which may change."""

from typing import Any

ENGINE = "VIEWSMITH"

# Custom properties:
MARK = "viewsmith_added"  # On all that Viewsmith adds. What bears it never renders into a capture.
DATASET_PATH = "viewsmith_dataset"  # On an imported dataset's root
ROOT_FROM_DATASET = "viewsmith_root_from_dataset"  # There too. Blender's matrices are too coarse for map coordinates.
FRAME_SHAPE = "viewsmith_frame_shape"  # On an imported camera's data: width by height, which Blender has once a scene
STRIP_SHOT = "viewsmith_shot"  # On the strip's scene: the first frame, length and size that the strip was made for
RIG_PREVIEW = "viewsmith_rig_preview"  # On that overlay's object
COVERAGE = "viewsmith_coverage"  # Likewise


def mark(item: Any) -> None:
    """`item` is an object, collection or other data-block, or a strip."""
    item[MARK] = True


def is_marked(item: Any) -> bool:
    return bool(item.get(MARK))
