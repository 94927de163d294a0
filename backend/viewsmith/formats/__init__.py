"""Splat files for other programs. Nothing here needs torch."""
