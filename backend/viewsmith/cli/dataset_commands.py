"""Commands on datasets."""

import typer

app = typer.Typer()
