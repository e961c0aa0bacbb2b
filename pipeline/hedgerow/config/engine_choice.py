"""From the `run` keys to a choice of engine."""

from functools import partial
from pathlib import Path

from dask.system import CPU_COUNT

from hedgerow.config.job_file import Run
from hedgerow.engines.alveo.device import threads_with_card
from hedgerow.engines.alveo.opening import CardChoice
from hedgerow.engines.evaluator import EngineChoice


def engine_choice(run: Run) -> EngineChoice:
    card = None
    if run.alveo and run.engine in ("auto", "alveo"):
        threads = partial(threads_with_card, run.workers or CPU_COUNT)
        card = CardChoice(
            Path(str(run.alveo.xclbin)), run.alveo.device, run.alveo.batch_rows, run.alveo.timeout, threads
        )
    return EngineChoice(run.engine, run.tile_rows, run.range_trees, card)
