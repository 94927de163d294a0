"""Compare solved cameras with a dataset's own, after the similarity that fits their positions best.

Usage: viewsmith poses DATASET/images --out SOLVED && python benchmarks/pose_accuracy.py SOLVED DATASET
"""

import sys
from pathlib import Path

import numpy as np

from viewsmith.datasets import load_dataset
from viewsmith.exchange.camera import Camera


def cameras_by_stem(path: Path) -> dict[str, Camera]:
    return {view.image.stem: view.camera for view in load_dataset(path).views if view.image}


def compare(solved_path: Path, reference_path: Path) -> dict[str, np.ndarray]:
    """Each solved camera's errors."""
    solved, reference = cameras_by_stem(solved_path), cameras_by_stem(reference_path)
    ours, theirs = (np.array([each[stem].world_from_camera for stem in solved]) for each in (solved, reference))
    source, target = (poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0) for poses in (ours, theirs))
    left, _, right = np.linalg.svd(target.T @ source)
    rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    turned = source @ rotation.T
    fitted = turned * (turned * target).sum() / (turned**2).sum()
    traces = ((rotation @ ours[:, :3, :3]) * theirs[:, :3, :3]).sum(axis=(1, 2))
    spread = np.sqrt((target**2).sum(axis=1).mean())
    return {
        "position, % of the cameras' spread": 100 * np.linalg.norm(fitted - target, axis=1) / spread,
        "rotation, degrees": np.degrees(np.arccos(((traces - 1) / 2).clip(-1, 1))),
        "focal length, %": np.array([100 * abs(solved[stem].fx / reference[stem].fx - 1) for stem in solved]),
    }


if __name__ == "__main__":
    for name, errors in compare(Path(sys.argv[1]), Path(sys.argv[2])).items():
        print(f"{name}: median {np.median(errors):.3f}, worst {errors.max():.3f} of {len(errors)} cameras")
