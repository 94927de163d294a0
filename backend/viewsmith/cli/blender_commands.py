"""Commands that start Blender."""

import typer

app = typer.Typer()
