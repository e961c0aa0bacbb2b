"""Runs the `hedgerow` command in this process."""

from typer.testing import CliRunner

from hedgerow.cli.commands import app


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
