"""Rendering a model: sequences into files, and single frames for the render engine."""
