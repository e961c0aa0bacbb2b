"""Score Parquet candidate sets with tree ensembles on Dask, and keep each user's best."""

from hedgerow.errors import ConfigError, DataError, HedgerowError, LockedError, PlatformError
from hedgerow.job.job import Job
from hedgerow.job.report import Report
from hedgerow.model import Model, load_model
from hedgerow.ranker import Ranker
from hedgerow.training.train import Trained, train
from hedgerow.version import VERSION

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
