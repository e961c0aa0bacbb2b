"""Score Parquet candidate sets with tree ensembles on Dask, and keep each user's best."""

from typing import TYPE_CHECKING

from hedgerow.errors import ConfigError, DataError, HedgerowError, LockedError, PlatformError
from hedgerow.frames.model import Model, load_model
from hedgerow.frames.ranker import Ranker
from hedgerow.job.job import Job
from hedgerow.job.report import Report
from hedgerow.version import VERSION

if TYPE_CHECKING:
    from hedgerow.training.train import Trained, train
else:

    def __getattr__(name: str) -> object:
        """The trainer is imported on first use, so that jobs and their workers start without it."""
        if name not in ("Trained", "train"):
            raise AttributeError(f"module 'hedgerow' has no attribute {name!r}")
        from hedgerow.training import train

        return getattr(train, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = VERSION
__all__ = [
    "ConfigError",
    "DataError",
    "HedgerowError",
    "Job",
    "LockedError",
    "Model",
    "PlatformError",
    "Ranker",
    "Report",
    "Trained",
    "load_model",
    "train",
]
