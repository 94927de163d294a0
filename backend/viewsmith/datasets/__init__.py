"""Datasets on disk: readers, writers and images."""

from viewsmith.datasets.loading import load_dataset
from viewsmith.datasets.transforms_reader import read_cameras

__all__ = ["load_dataset", "read_cameras"]
