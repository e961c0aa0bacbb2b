"""Decides whether an output path is safe to replace."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from hedgerow.errors import ConfigError, Problems, some_of
from hedgerow.storage.listing import InputFile, Source, is_hidden
from hedgerow.storage.writing import PART_NAME

SUCCESS = "_SUCCESS"


def staging_folder(output: Path) -> Path:
    """Beside the table that the output is a partition of, out of sight of the table's readers."""
    table = next(path for path in (output, *output.parents) if "=" not in path.name)
    return table.parent / f".{table.name}.hedgerow"


def check_output(output: Path, sources: Sequence[Source], files: Sequence[InputFile]) -> None:
    """`output` is a resolved path."""
    problems = Problems()
    overlapping = [str(source) for source in sources if _overlaps(source, output)]
    overlapping = overlapping or [str(file.path) for file in files if file.path.resolve().is_relative_to(output)]
    if overlapping:
        raise ConfigError(f"the output {output} overlaps the input {some_of(overlapping)}; choose a separate folder")
    for check in check_contents, _check_surroundings:
        with problems.gather():
            try:
                check(output)
            except OSError as error:
                raise ConfigError(f"cannot use the output {output}: {error.strerror}") from None
    problems.raise_any()


def check_contents(output: Path) -> None:
    if output.exists() and not output.is_dir():
        raise ConfigError(f"the output {output} is a file; give a folder")
    if foreign := sorted(entry.name for entry in (output.iterdir() if output.exists() else []) if not _is_ours(entry)):
        raise ConfigError(
            f"the output {output} holds files that hedgerow did not write ({some_of(foreign)}); "
            "a run replaces the whole folder, so move them or choose another"
        )


def _is_ours(entry: Path) -> bool:
    is_marker = entry.name == SUCCESS and entry.is_file() and entry.stat().st_size == 0
    return is_marker or (bool(PART_NAME.fullmatch(entry.name)) and entry.is_file())


def _check_surroundings(output: Path) -> None:
    staging = staging_folder(output)
    above, beside = (next(path for path in own.parents if path.exists()) for own in (output, staging))
    if not above.is_dir():
        raise ConfigError(f"the output {output} lies under the file {above}")
    if (above / SUCCESS).exists() and any(PART_NAME.fullmatch(entry.name) for entry in above.iterdir()):
        raise ConfigError(f"the output {output} lies inside another result, {above}; choose a separate folder")
    for folder in above, staging if staging.exists() else beside, *([output] if output.exists() else []):
        if not os.access(folder, os.W_OK | os.X_OK):
            raise ConfigError(f"cannot write in {folder}, which the output {output} needs for staging and publishing")
    if beside.stat().st_dev != (output if output.exists() else above).stat().st_dev:
        raise ConfigError(
            f"the output {output} is on another file system than its staging folder {staging}; "
            "choose a folder one level further inside the mount"
        )


def _overlaps(source: Source, output: Path) -> bool:
    """Whether the source lies in the output, or would take in the output's files once they exist."""
    root = source.root.resolve()
    if root.is_relative_to(output):
        return True
    if not output.is_relative_to(root):
        return False
    names = [*output.relative_to(root).parts, "part-000000-20000101T000000Z-00000000.parquet"]
    return not source.pattern or (not any(map(is_hidden, names)) and _reaches(source.pattern, names))


def _reaches(pattern: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a glob matches a path or a folder above it."""
    if not pattern or not names:
        return not pattern
    if pattern[0] == "**":
        return _reaches(pattern[1:], names) or _reaches(pattern, names[1:])
    return fnmatchcase(names[0], pattern[0]) and _reaches(pattern[1:], names[1:])
