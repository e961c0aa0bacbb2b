"""Finds the reader for a model file."""

import codecs
from pathlib import Path

from hedgerow.errors import ConfigError
from hedgerow.forests import lightgbm
from hedgerow.forests.forest import Forest

MOST_BYTES = 2 << 30


def read_forest(path: Path) -> Forest:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is larger than the limit of {MOST_BYTES >> 30} GiB")
        content = path.read_bytes()
        if not content.removeprefix(codecs.BOM_UTF8).startswith(b"tree"):
            raise ValueError("it is not a LightGBM text model, as written by Booster.save_model")
        return lightgbm.read(content)
    except OSError as error:
        raise ConfigError(f"cannot read the model {path}: {error.strerror}") from None
    except KeyError as error:
        raise ConfigError(f"cannot use the model {path}: it lacks the field {error}") from None
    except (ValueError, OverflowError, TypeError, RecursionError) as error:
        raise ConfigError(f"cannot use the model {path}: {error}") from None
