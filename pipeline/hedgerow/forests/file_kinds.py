"""Names the files and folders that are given as models by mistake, and says what to give instead."""

import io
import re
import tarfile
import zipfile
import zlib
from pathlib import Path

from hedgerow.errors import some_of

HEAD_BYTES = 4096
READABLE = "LightGBM text, XGBoost JSON or UBJSON, CatBoost cbm or JSON, or skops"

_EXPORT = f"give the model that it was converted from, as its trainer saves it ({READABLE})"
_TREES_ONLY = "hedgerow scores only trees, from LightGBM, XGBoost, CatBoost, scikit-learn or Spark"
_UNPACK = "unpack it, and give the model's file or folder"
_FETCH = "a download has probably failed, so fetch the model again"

# What a file is, by a pattern that its first bytes match. The first that matches is used.
_BY_START = {
    rb"\Z": "it is an empty file; a copy has probably failed, so save or fetch the model again",
    rb"version https://git-lfs": "it is a Git LFS pointer, and not the file itself; run `git lfs pull`",
    rb"binf|.{137}\0{7}[\w:-]+[\4\6\10]\0{7}(gbtree|dart|gblinear)": (
        "it is in XGBoost's old binary format; load it in an XGBoost older than 3.1, and `save_model('model.json')`"
    ),
    rb"PAR1": "it is a Parquet file, which holds a table; give the path of the model",
    rb"\x89HDF\r\n": f"it is an HDF5 file, as Keras saves; {_TREES_ONLY}",
    rb"\x80.(\x95.{8})?\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19": f"it is a PyTorch file; {_TREES_ONLY}",
    rb'.{4}\0{4}\{"': f"it is a safetensors file; {_TREES_ONLY}",
    rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]": f"it is an ONNX model; {_EXPORT}",
    rb"(\xef\xbb\xbf)?\s*(<.*)?<(\w+:)?PMML\b": f"it is a PMML model; {_EXPORT}",
    rb"(\xef\xbb\xbf)?\s*(<.*)?<(?i:!doctype html|html)\b": f"it is an HTML page; {_FETCH}",
}
# What a zip archive is, by the name of a file in it.
_BY_MEMBER = {
    "data.pkl": f"it is a PyTorch file; {_TREES_ONLY}",
    "model.weights.h5": f"it is a Keras file; {_TREES_ONLY}",
    "model.ini": f"it is an H2O MOJO; {_TREES_ONLY}",
    "bundle.json": "it is an MLeap bundle; give the folder that Spark itself saves",
}


def refuse_other_kinds(content: bytes) -> None:
    """Raises `ValueError` for a file of a known kind that holds no model that can be read."""
    head = content[:HEAD_BYTES]
    for pattern, complaint in _BY_START.items():
        if re.match(pattern, head, re.DOTALL):
            raise ValueError(complaint)
    if members := zip_members(content):
        names = {member.rpartition("/")[2] for member in members}
        complaints = [complaint for name, complaint in _BY_MEMBER.items() if name in names]
        raise ValueError(complaints[0] if complaints else f"it is a zip archive; {_UNPACK}")
    if _is_tar(content):
        raise ValueError(f"it is a tar archive; {_UNPACK}")
    if head.startswith(b"\x1f\x8b") and not _is_gzipped_pickle(head):
        raise ValueError(f"it is compressed with gzip; {_UNPACK}")


def zip_members(content: bytes) -> list[str]:
    """Returns the paths in a zip archive, or none if the content is not one."""
    if not content.startswith(b"PK\3\4"):
        return []
    try:
        return zipfile.ZipFile(io.BytesIO(content)).namelist()
    except (zipfile.BadZipFile, NotImplementedError):
        raise ValueError("it is a zip archive, such as a skops file, that is cut short or damaged") from None


def _is_tar(content: bytes) -> bool:
    """Whether it is a tar archive with something in it, compressed or not."""
    try:
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            return archive.next() is not None
    except (tarfile.TarError, EOFError, zlib.error):
        return False


def _is_gzipped_pickle(head: bytes) -> bool:
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(head, 1) == b"\x80"
    except zlib.error:
        return False


def other_folder(folder: Path) -> str:
    """Says what a folder that is not a saved model holds."""
    names = sorted(path.name for path in folder.iterdir())
    if not names:
        return "it is an empty folder"
    if "saved_model.pb" in names:
        return f"it is a TensorFlow SavedModel; {_TREES_ONLY}"
    return (
        f"it is a folder that holds {some_of(names)}, and is neither an MLflow model nor one that Spark saved; "
        "give the path of the model's own file or folder"
    )
