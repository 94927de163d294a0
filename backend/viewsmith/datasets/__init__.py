"""Datasets on disk: readers, writers and images."""

from viewsmith.datasets.formats.transforms_reader import read_cameras
from viewsmith.datasets.loading import load_dataset

__all__ = ["load_dataset", "read_cameras"]
