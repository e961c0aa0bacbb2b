"""The cache of compiled kernels: never stale, and not for ever."""

import ast
import os
import subprocess
import sys
import time
import zipfile
from collections import namedtuple

import numba
import pytest

from hedgerow.kernels import cache, sources
from hedgerow.version import SOURCES

# A kernel that inlines a function from a second module, which takes a constant from a third.
TOY_MODULES = {
    "toy_kernel": (
        "from hedgerow.kernels.jit import kernel\n"
        "from hedgerow.toy_helper import helper\n"
        "@kernel\n"
        "def answer(): return helper()\n"
    ),
    "toy_helper": (
        "from hedgerow.kernels.jit import inline\n"
        "from hedgerow import (\n    toy_constant,\n)\n"
        "@inline\n"
        "def helper(): return toy_constant.VALUE\n"
    ),
    "toy_constant": "VALUE = 1",
    "toy_bystander": "",
}


def test_kernel_is_compiled_again_just_when_its_source_or_settings_change(tmp_path):
    script = "from hedgerow.toy_kernel import answer; print(answer(), len(answer.stats.cache_hits))"

    def answer_and_hits(edits, **settings):
        with zipfile.ZipFile(tmp_path / "build.zip", "w") as archive:
            for module, source in SOURCES.items():
                is_package = any(other.startswith(f"{module}.") for other in SOURCES)
                path = module.replace(".", "/") + ("/__init__.py" if is_package else ".py")
                archive.writestr(path, b"" if module == "hedgerow" else source)  # to start sooner
            for module, source in (TOY_MODULES | edits).items():
                archive.writestr(f"hedgerow/{module}.py", source)
        env = {"PYTHONPATH": str(tmp_path / "build.zip"), "HEDGEROW_CACHE": str(tmp_path / "cache"), **settings}
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | env, text=True).split()

    assert answer_and_hits({}) == ["1", "0"]
    assert answer_and_hits({"toy_bystander": "# edited"}, NUMBA_NUM_THREADS="7") == ["1", "1"]
    assert answer_and_hits({"toy_constant": "VALUE = 2"}) == ["2", "0"]
    assert answer_and_hits({}, NUMBA_OPT="0") == ["1", "0"]


def test_kernel_is_not_kept_once_an_upgrade_has_replaced_its_source(monkeypatch):
    assert sources.is_unchanged_on_disk("hedgerow.kernels.dispatch")
    monkeypatch.setitem(SOURCES, "hedgerow.kernels.cpu", b"as it was when this process started")
    assert not sources.is_unchanged_on_disk("hedgerow.kernels.dispatch")


def test_pattern_finds_every_import_that_the_parser_does():
    for module, source in SOURCES.items():
        imported = set()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.update([node.module], (f"{node.module}.{alias.name}" for alias in node.names))
        assert imported & SOURCES.keys() <= sources.imports_of(module), module


def test_order_of_a_named_tuples_fields_is_in_the_key():
    before = numba.typeof((namedtuple("Span", "first last")(0, 1),))
    after = numba.typeof((namedtuple("Span", "last first")(0, 1),))
    assert cache._describe((before,)) != cache._describe((after,))


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HEDGEROW_CACHE", str(tmp_path))
    cache.cache_folder.cache_clear()
    yield tmp_path
    cache.cache_folder.cache_clear()


def test_only_our_own_long_unused_folders_are_pruned(home):
    cache.remember("key", b"content")
    current = cache.cache_folder()
    (entry,) = current.iterdir()
    ours = {entry.name: entry.read_bytes()}

    def age(path, days):
        os.utime(path, (time.time() - days * 24 * 3600,) * 2)

    def folder_of(name, files, days=31, days_since_read=31):
        (home / name).mkdir()
        for file, content in files.items():
            (home / name / file).write_bytes(content)
            age(home / name / file, days_since_read)
        age(home / name, days)
        return home / name

    folder_of("0" * 16, ours | {f"{entry.name}.{'0' * 32}": b"a draft"})
    kept = [
        current,
        folder_of("1" * 16, ours, days=29),
        folder_of("2" * 16, ours, days_since_read=1),
        folder_of("3" * 16, ours | {"notes.txt": b""}),
        folder_of("4" * 16, {entry.name: b"another program's"}),
        folder_of("backup", ours),
        home / ("5" * 16),
    ]
    kept[-1].symlink_to(home / "backup")
    age(current, 31)
    cache.cache_folder.cache_clear()  # as in a new process
    assert cache.recall("key") == b"content"
    assert set(home.iterdir()) == set(kept)
    assert all(any(folder.iterdir()) for folder in kept)
    assert current.stat().st_mtime > time.time() - 3600


def test_new_cache_is_private_whatever_the_umask(home, monkeypatch):
    monkeypatch.setenv("HEDGEROW_CACHE", str(home / "new"))
    usual = os.umask(0)
    try:
        cache.remember("key", b"content")
    finally:
        os.umask(usual)
    assert cache.recall("key") == b"content"
    assert (home / "new").stat().st_mode & 0o777 == 0o700
