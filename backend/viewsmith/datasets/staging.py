"""Any dataset in a form that Blender can show: pinhole cameras, photographs that match them, and points."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from viewsmith.datasets.images import for_each_view, load_photo
from viewsmith.datasets.model import Dataset, View
from viewsmith.datasets.orientation import find_up, upright_from_world
from viewsmith.encoding import write_png
from viewsmith.exchange.atomic import replacing, write_json
from viewsmith.exchange.events import Report
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.ply import write_points
from viewsmith.exchange.transforms import POINTS_FILE, VERSION, Frame, Transforms, write_transforms


def stage_dataset(dataset: Dataset, folder: Path, longest_side: int, report: Report) -> dict[str, Any]:
    """Write `cameras.json` and return the content of `dataset.json`. Everything stays in the source's frame."""
    claim_folder(folder, "import")
    (folder / "cameras.json").unlink(missing_ok=True)
    (folder / "photos").mkdir(exist_ok=True)
    numbers = {view: number for number, view in enumerate(dataset.views, 1)}

    def stage(view: View) -> Frame:
        if view.image is None:
            return Frame(view.camera)
        downscale = max(1, view.camera.width / longest_side, view.camera.height / longest_side)
        rgba = load_photo(replace(view, masks=(), depth=None), downscale).rgba
        opaque = rgba[..., 3].min() == 255
        name = f"photos/{numbers[view]:04}" + (".jpg" if opaque else ".png")
        if opaque:
            with replacing(folder / name) as partial:
                Image.fromarray(rgba).convert("RGB").save(partial, "JPEG", quality=92)
        else:
            write_png(folder / name, rgba)
        return Frame(view.camera, name)

    frames = list(for_each_view(stage, dataset.views, "Preparing photographs", report))
    (folder / POINTS_FILE).unlink(missing_ok=True)
    if dataset.points:
        write_points(folder / POINTS_FILE, dataset.points.positions, dataset.points.colours)
    facts = {
        "version": VERSION,
        "format": dataset.format,
        "names": [view.name for view in dataset.views],
        "splits": [view.split for view in dataset.views],
        "upright_from_world": upright_from_world(find_up(dataset)).tolist(),
        "warnings": list(dataset.warnings),
    }
    write_json(folder / "dataset.json", facts)
    points = POINTS_FILE if dataset.points else None
    write_transforms(folder / "cameras.json", Transforms(frames, points, dataset.view_transform))
    return facts
