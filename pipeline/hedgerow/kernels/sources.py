"""Finds the source that a kernel's compiled code can come from.

A kernel takes in other functions and constants by their global names, and a module gets those only by importing them.
So its code comes from its own module and from whatever that imports, at any remove. Imports are found by pattern,
since parsing the modules would slow every start.
"""

import re
import sys
from functools import cache
from typing import Any

from hedgerow.version import SOURCES, digest_of

FROM_IMPORT = re.compile(rb"^[ \t]*from (hedgerow[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# `import hedgerow.x` gives a way into the whole package, and a relative import is not worth resolving.
OPEN_IMPORT = re.compile(rb"^[ \t]*(import .*\bhedgerow\b|from \.)", re.MULTILINE)


@cache
def imports_of(module: str) -> set[str]:
    """Return the modules of hedgerow that this one can take names from. In doubt, it returns too many."""
    if OPEN_IMPORT.search(SOURCES[module]):
        return set(SOURCES)
    imported = set()
    for origin, names in FROM_IMPORT.findall(SOURCES[module]):
        imported.add(origin.decode())
        for name in re.findall(r"\w+", names.decode()):
            submodule = f"{origin.decode()}.{name}"
            if submodule in SOURCES:
                imported.update(other for other in SOURCES if f"{other}.".startswith(f"{submodule}."))
    return imported & SOURCES.keys()


@cache
def modules_behind(module: str) -> set[str]:
    """Return the module and all that it imports from hedgerow, at any remove."""
    found = {module}
    unread = [module]
    while unread:
        new = imports_of(unread.pop()) - found
        found |= new
        unread += new
    return found


@cache
def digest_behind(module: str) -> str:
    """Return a digest of the text of every module behind this one."""
    return digest_of({name: SOURCES[name] for name in modules_behind(module)})


def is_unchanged_on_disk(module: str) -> bool:
    """Say whether every module behind this one that has been imported is still stored as `SOURCES` has it."""
    for name in modules_behind(module):
        imported: Any = sys.modules.get(name)
        if imported and imported.__loader__.get_data(imported.__file__) != SOURCES[name]:
            return False
    return True
