"""What `inspect` says about a dataset."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from viewsmith.datasets.finding import listed
from viewsmith.datasets.model import Dataset, View
from viewsmith.datasets.orientation import find_up


def describe(dataset: Dataset) -> dict[str, Any]:
    return {
        "format": dataset.format,
        "points": len(dataset.points.positions) if dataset.points else 0,
        "up": find_up(dataset).tolist(),
        "view_transform": dataset.view_transform,
        "warnings": list(dataset.warnings),
        "views": [_describe_view(view) for view in dataset.views],
    }


def summarise(dataset: Dataset) -> dict[str, str]:
    """Rows for people, by label."""
    views = dataset.views
    splits = Counter(view.split for view in views)
    focals = [view.camera.fx for view in views]
    rows = {
        "Format": dataset.format,
        "Views": f"{len(views):,} ({', '.join(f'{count:,} {split}' for split, count in splits.most_common())})",
        "Images": f"{sum(view.image is not None for view in views):,}",
        "Size": listed(dict.fromkeys(f"{view.camera.width}×{view.camera.height}" for view in views)),
        "Focal length": " to ".join(dict.fromkeys(f"{focal:.1f}" for focal in (min(focals), max(focals)))) + " px",
        "Lens": listed(dict.fromkeys(view.lens.model if view.lens else "pinhole" for view in views)),
        "Masks": f"{sum(bool(view.masks) for view in views):,}",
        "Depth maps": f"{sum(view.depth is not None for view in views):,}",
        "Points": f"{len(dataset.points.positions) if dataset.points else 0:,}",
        "Up": ", ".join(f"{part:.3g}" for part in find_up(dataset)),
    }
    return rows | ({"View transform": dataset.view_transform} if dataset.view_transform else {})


def _describe_view(view: View) -> dict[str, Any]:
    camera = view.camera
    return {
        "name": view.name,
        "split": view.split,
        "image": view.image and str(view.image),
        **{name: getattr(camera, name) for name in ("width", "height", "fx", "fy", "cx", "cy")},
        "world_from_camera": camera.world_from_camera.tolist(),
        "lens": view.lens and asdict(view.lens),
        "masks": [str(mask.path) for mask in view.masks],
        "depth": view.depth and str(view.depth.path),
    }
