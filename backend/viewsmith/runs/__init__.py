"""Run folders: their checkpoint, the model in it, and the views that it was trained on."""
