"""A scorer in a process of its own, for those that need other settings or packages, timed whenever it is asked."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.measure import timer


class Remote:
    """Starts the scorer that `kind` names, with these environment variables added. `scores` holds its answers."""

    def __init__(self, kind, model, data, call_rows, environment):
        command = [sys.executable, "-m", "benchmarks.remote"]
        self._process = subprocess.Popen(
            command, env=os.environ | environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.scores = self._ask((kind, model, data, call_rows))

    def measure(self):
        """Scores the rows again, and returns the CPU nanoseconds a row."""
        return self._ask(None)

    def _ask(self, message):
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def __del__(self):
        self._process.kill()
        self._process.communicate()


def _lleaves(path, data):
    import lleaves

    model = lleaves.Model(model_file=str(path))
    cache = Path(f"build/lleaves-{path.stem}-{path.stat().st_mtime_ns}.o")
    model.compile(cache=cache)
    return (lambda rows, raw: model.predict(rows, n_jobs=1)), data.astype(float)


def _hedgerow(path, data):
    import hedgerow

    model = hedgerow.load_model(path)
    return (lambda rows, raw: model.predict(rows, raw=raw, threads=1)), data


def _serve():
    """Answers the first message with the scores, and each later one with a time."""

    def answer(message):
        pickle.dump(message, sys.stdout.buffer)
        sys.stdout.flush()

    kind, path, data, call_rows = pickle.load(sys.stdin.buffer)
    predict, data = {"lleaves": _lleaves, "hedgerow": _hedgerow}[kind](path, data)
    batches = [data[first : first + call_rows] for first in range(0, len(data), call_rows)]
    answer(np.concatenate([predict(rows, raw=True) for rows in batches]))
    measure = timer(lambda: [predict(rows, raw=False) for rows in batches], len(data))
    while sys.stdin.buffer.peek(1):
        pickle.load(sys.stdin.buffer)
        answer(measure())


if __name__ == "__main__":
    _serve()
