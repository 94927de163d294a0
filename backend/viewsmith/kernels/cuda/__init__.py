"""Triton loops. Importing anything from here needs Triton."""
