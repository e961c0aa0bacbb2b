"""Which release this is, and which build of it."""

import hashlib
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable

VERSION = "0.2.0.dev0"


def read_sources() -> dict[str, bytes]:
    """The source of each of hedgerow's modules as it is stored now, in a folder or a zip, by the module's name."""
    return dict(_modules_in(resources.files("hedgerow"), "hedgerow"))


def _modules_in(folder: Traversable, package: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        name = entry.name.removesuffix(".py")
        if not name.isidentifier() or name == "__pycache__":  # such as an editor's backup
            continue
        if entry.name == "__init__.py":
            yield package, entry.read_bytes()
        elif entry.name.endswith(".py"):
            yield f"{package}.{name}", entry.read_bytes()
        elif entry.is_dir():
            yield from _modules_in(entry, f"{package}.{name}")


def digest_of(sources: dict[str, bytes]) -> str:
    """Hash modules' names and sources to a hexadecimal SHA-256, whatever their order."""
    digest = hashlib.sha256()
    for module, source in sorted(sources.items()):
        digest.update(f"{module} {len(source)}\n".encode() + source)
    return digest.hexdigest()


# Read on import, so that they describe the running code even after an upgrade has replaced the files.
SOURCES = read_sources()
BUILD = f"{VERSION} (build {digest_of(SOURCES)[:12]})"
