"""Commands for a test's PATH that run the code under test, whatever else is installed."""

import shlex
import sys


def write_shims(folder):
    """Writes `python` and `hedgerow` to a new folder, with a `pip` that leaves the test's environment alone."""
    folder.mkdir(parents=True)
    python = shlex.quote(sys.executable)
    scripts = {"python": f'exec {python} "$@"', "hedgerow": f'exec {python} -m hedgerow "$@"', "pip": "exit 0"}
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
