"""Commands that train and use a field."""

import typer

app = typer.Typer()
