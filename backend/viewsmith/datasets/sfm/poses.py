"""Solving the cameras of a folder of photographs with pycolmap."""

import os
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from viewsmith.datasets.finding import listed, photographs, plain_stems
from viewsmith.datasets.formats.colmap_files import import_pycolmap, save_model
from viewsmith.datasets.sfm.pairing import PREVIEW_FEATURES, choose_pairs
from viewsmith.exchange.errors import ViewsmithError
from viewsmith.exchange.folders import claim_folder
from viewsmith.exchange.process.events import EventSink, Note, Progress, ignore, progress_of
from viewsmith.images.decoding import exif_lens, image_size
from viewsmith.images.limits import check_limit

MIN_PHOTOGRAPHS = 3
MAX_PHOTOGRAPHS = 2000
_FEATURES = 4096
_LONGEST_SIDE = 1600  # At which features are found. Smaller photographs are searched at twice their size too.
_WELL_DETERMINED = 10  # Photographs from one camera.
_CORES = os.cpu_count() or 1
_OVERLAP_ADVICE = (
    "Walk around a still, textured subject and take a photograph every step or two, so that each shares about "
    "two thirds of its view with the last. Turning on the spot, blur, zooming and blank walls all defeat it."
)

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Solution:
    registered: int
    unregistered: list[str]  # Names in the folder of photographs.
    points: int
    reprojection_error_px: float


def solve_poses(photos: Path, folder: Path, report: EventSink = ignore) -> Solution:
    """Write a COLMAP dataset, with copies of the photographs that found their place."""
    pycolmap = import_pycolmap()
    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    names = _photographs(photos, folder)
    # COLMAP's list of pairs cannot hold a name with a space.
    copies = [stem + Path(name).suffix.lower() for name, stem in zip(names, plain_stems(names), strict=True)]
    groups = defaultdict(list)
    for name, copy in zip(names, copies, strict=True):
        groups[image_size(photos / name), exif_lens(photos / name)].append(copy)

    claim_folder(folder, "poses")
    work = folder / ".solving"
    shutil.rmtree(work, ignore_errors=True)
    (work / "images").mkdir(parents=True)
    try:
        for name, copy in zip(names, copies, strict=True):
            shutil.copyfile(photos / name, work / "images" / copy)
        _find_features(work, groups, report)
        _match(work, copies, report)
        model = _place_cameras(work, len(copies), report)
        _refine_principal_points(model)
        registered = {image.name for image in model.images.values() if image.has_pose}
        (folder / "sparse/0/images.bin").unlink(missing_ok=True)
        (folder / "images").mkdir(exist_ok=True)
        for copy in registered:
            (work / "images" / copy).replace(folder / "images" / copy)
        save_model(model, folder)
    finally:
        shutil.rmtree(work, ignore_errors=True)
    unregistered = [name for name, copy in zip(names, copies, strict=True) if copy not in registered]
    if unregistered:
        advice = f" {_OVERLAP_ADVICE}" if len(unregistered) > len(names) / 4 else ""
        text = f"{len(unregistered)} of {len(names)} photographs did not register: {listed(unregistered)}."
        report(Note(text + advice, "warning"))
    return Solution(len(registered), unregistered, model.num_points3D(), model.compute_mean_reprojection_error())


def _photographs(photos: Path, folder: Path) -> list[str]:
    if not photos.is_dir():
        raise ViewsmithError(f"{photos} is not a folder.", "Choose a folder of photographs.")
    if photos.resolve().is_relative_to(folder.resolve()):
        raise ViewsmithError(f"{folder} holds the photographs themselves.", "Choose a new or empty folder.")
    # Earlier results may lie among the photographs, and hold copies of them.
    outputs = [marker.parent for marker in photos.rglob(".viewsmith-*") if marker.parent != photos]
    names = [name for name in photographs(photos) if not any(map((photos / name).is_relative_to, outputs))]
    if len(names) < MIN_PHOTOGRAPHS:
        raise ViewsmithError(
            f"{photos} holds {len(names)} readable photographs, and solving takes at least {MIN_PHOTOGRAPHS}.",
            "Use 20 to 200 JPEG or PNG files. HEIC, raw and video files must be converted first.",
        )
    check_limit(photos, len(names), MAX_PHOTOGRAPHS, "photographs")
    return names


def _in_batches(items: Sequence[_Item], size: int, stage: str, report: EventSink) -> Iterator[Sequence[_Item]]:
    """pycolmap tells no progress within a call."""
    report(Progress(stage, 0))
    started = time.monotonic()
    for start in range(0, len(items), size):
        yield items[start : start + size]
        done = min(start + size, len(items))
        report(progress_of(stage, done, len(items), (time.monotonic() - started) / done))


def _find_features(work: Path, groups: dict[Any, list[str]], report: EventSink) -> None:
    """Photographs of one size and one EXIF lens share a camera, which makes it far better determined."""
    pycolmap = import_pycolmap()
    members = [(key, name) for key, names in groups.items() for name in names]
    camera_ids: dict[Any, int] = {}
    for batch in _in_batches(members, 2 * _CORES, "Finding features", report):
        for key in dict.fromkeys(key for key, _ in batch):
            names = [name for other, name in batch if other == key]
            options = pycolmap.FeatureExtractionOptions(max_image_size=_LONGEST_SIDE)
            options.sift.max_num_features = _FEATURES
            options.sift.first_octave = 0 if max(key[0]) >= _LONGEST_SIDE else -1
            model = "RADIAL" if len(groups[key]) >= _WELL_DETERMINED else "SIMPLE_RADIAL"
            reader = pycolmap.ImageReaderOptions(camera_model=model, existing_camera_id=camera_ids.get(key, -1))
            pycolmap.extract_features(work / "db", work / "images", names, pycolmap.CameraMode.SINGLE, reader, options)
            with pycolmap.Database.open(work / "db") as database:
                if image := next(filter(None, map(database.read_image_with_name, names)), None):
                    camera_ids[key] = image.camera_id


def _match(work: Path, names: list[str], report: EventSink) -> None:
    pycolmap = import_pycolmap()
    report(Progress("Matching", 0))
    with pycolmap.Database.open(work / "db") as database:
        images = list(filter(None, map(database.read_image_with_name, names)))
        previews = [_largest_features(database, image.image_id) for image in images]
    pairs = [f"{images[first].name} {images[second].name}\n" for first, second in choose_pairs(previews)]
    listing = pycolmap.ImportedPairingOptions(match_list_path=work / "pairs.txt")
    for batch in _in_batches(pairs, 32 * _CORES, "Matching", report):
        (work / "pairs.txt").write_text("".join(batch), "utf-8")
        pycolmap.match_image_pairs(work / "db", pairing_options=listing)


def _largest_features(database: Any, image_id: int) -> np.ndarray:
    keypoints = database.read_keypoints(image_id)  # x, y, and the 2×2 matrix of the feature's shape
    largest = np.argsort(-np.linalg.norm(keypoints[:, 2:], axis=1))[:PREVIEW_FEATURES]
    return database.read_descriptors(image_id).data[largest]


def _place_cameras(work: Path, count: int, report: EventSink) -> Any:
    """The largest of the models that COLMAP finds."""
    pycolmap = import_pycolmap()
    options = pycolmap.IncrementalPipelineOptions(min_model_size=MIN_PHOTOGRAPHS, random_seed=0)
    # COLMAP's own settings for video frames: fewer passes over the whole model.
    options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.4
    placed = 0

    def advance(photographs: int) -> None:
        nonlocal placed
        placed += photographs
        report(Progress("Placing cameras", min(placed / count, 1)))

    advance(0)
    models = pycolmap.incremental_mapping(
        work / "db",
        work / "images",
        work / "models",
        options,
        initial_image_pair_callback=lambda: advance(2),
        next_image_callback=lambda: advance(1),
    )
    model = max(models.values(), key=lambda model: model.num_reg_images(), default=None)
    if model is None or model.num_reg_images() < MIN_PHOTOGRAPHS:
        raise ViewsmithError(f"The {count} photographs overlap too little to solve their cameras.", _OVERLAP_ADVICE)
    return model


def _refine_principal_points(model: Any) -> None:
    """COLMAP holds them central, because only a finished model with many views of each camera determines them."""
    if min(Counter(image.camera_id for image in model.images.values()).values()) < 2 * _WELL_DETERMINED:
        return
    pycolmap = import_pycolmap()
    # Not `pycolmap.bundle_adjustment`, which turns the log back on.
    problem = pycolmap.BundleAdjustmentConfig()
    for image_id in model.reg_image_ids():
        problem.add_image(image_id)
    problem.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    options = pycolmap.BundleAdjustmentOptions(refine_principal_point=True, print_summary=False)
    pycolmap.create_default_bundle_adjuster(options, problem, model).solve()
    model.update_point_3d_errors()
