"""What is not a model that can be read is named for what it is."""

import gzip
import io
import pickle
import struct
import tarfile
import zipfile

import joblib
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.tree import DecisionTreeRegressor

import hedgerow


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, "some text")
    return content.getvalue()


def tarred(mode):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        archive.addfile(tarfile.TarInfo("trees.txt"))
    return content.getvalue()


def with_length(text):
    return struct.pack("<Q", len(text)) + text


KINDS = [
    ("an empty file", b""),
    ("Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"),
    ("HTML page", b"\n<!DOCTYPE html>\n<html><title>Sign in</title>"),
    ("PMML", b'<?xml version="1.0"?>\n<!-- a model -->\n<PMML version="4.4"><Header/>'),
    ("ONNX", b"\x08\x08\x12\x0bOnnxMLTools\x1a\x061.16.0"),
    ("HDF5", b"\x89HDF\r\n\x1a\n" + bytes(40)),
    ("Keras", zipped("metadata.json", "config.json", "model.weights.h5")),
    ("PyTorch", zipped("model/data.pkl", "model/version")),
    ("PyTorch", pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)),
    ("safetensors", with_length(b'{"weight":{"dtype":"F32"}}'.ljust(128))),  # whose first byte is a pickle's
    ("old binary format", struct.pack("<fI128x", 0.5, 9) + with_length(b"reg:linear") + with_length(b"gbtree")),
    ("a zip archive; unpack", zipped("model.txt")),
    ("cut short", zipped("schema.json")[:-9]),
    *(("tar archive", tarred(mode)) for mode in ("w", "w:gz", "w:bz2", "w:xz")),
    ("gzip", gzip.compress(b"tree\nversion=v4\n")),
    ("starts with b'user,item", b"user,item\n1,2\n"),
]


@pytest.mark.parametrize(("kind", "content"), KINDS, ids=[kind for kind, _ in KINDS])
def test_file_is_named(kind, content, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(hedgerow.ConfigError) as raised:
        hedgerow.load_model(tmp_path / "model", trust_pickle=True)
    assert kind in str(raised.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("compression", ["zlib", "gzip", "bz2", "xz"])
def test_compressed_pickle_is_no_archive(compression, tmp_path):
    joblib.dump(DecisionTreeRegressor().fit([[0], [1]], [0, 1]), tmp_path / "model", compress=(compression, 3))
    assert hedgerow.load_model(tmp_path / "model", trust_pickle=True).features == ["x0"]


def test_folder_is_named(tmp_path):
    with pytest.raises(hedgerow.ConfigError, match="an empty folder"):
        hedgerow.load_model(tmp_path)
    (tmp_path / "metadata").mkdir()
    (tmp_path / "click.txt").touch()
    with pytest.raises(hedgerow.ConfigError, match=r"a folder that holds .*click\.txt"):
        hedgerow.load_model(tmp_path)
    pq.write_table(pa.table({"user": [1]}), tmp_path / "part-0.parquet")
    with pytest.raises(hedgerow.ConfigError, match="a Parquet file"):
        hedgerow.load_model(tmp_path)
