"""Datasets on disk: readers, writers and images."""
