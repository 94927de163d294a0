"""Scoring a field against held-out views, or against Blender's renders of a shot."""
