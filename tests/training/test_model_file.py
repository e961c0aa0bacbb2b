"""Saving the model."""

import errno

import pytest

import hedgerow
from hedgerow.publishing import staging
from tests.support.trainer import CLICKS


def test_model_is_replaced_in_one_step_or_not_at_all(space, monkeypatch):
    (space.folder / "kept.txt").write_text("tree\nlast night's")
    (space.folder / "kept.txt").chmod(0o640)
    (space.folder / "model.txt").symlink_to("kept.txt")
    space.write(CLICKS)
    before = set(space.folder.iterdir())

    def disk_is_full(path):
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as broken, pytest.raises(hedgerow.PlatformError, match="No space"):
        broken.setattr(staging, "sync", disk_is_full)
        space.train(CLICKS, "binary")
    assert (space.folder / "model.txt").read_text() == "tree\nlast night's"
    with (space.folder / "model.txt").open() as reader:
        space.train(CLICKS, "binary")
        assert reader.read() == "tree\nlast night's"
    assert hedgerow.load_model(space.folder / "kept.txt").features
    assert (set(space.folder.iterdir()), (space.folder / "kept.txt").stat().st_mode & 0o777) == (before, 0o640)
