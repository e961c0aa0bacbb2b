"""Ranks each day's candidates under Airflow 3. hedgerow may live in an environment of its own.

Set HEDGEROW to its command, HEDGEROW_JOB to the job file, and HEDGEROW_OPTIONS to any further options.
"""

import json
import os
import shlex
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

# hedgerow's exit codes
BAD_CONFIG = 2
BAD_DATA = 3


@dag(schedule="30 2 * * *", start_date=datetime(2026, 1, 1, tzinfo=UTC), catchup=False, max_active_runs=1)
def nightly_ranking():
    @task(retries=3, retry_delay=timedelta(minutes=5))
    def rank(ds=None):
        """Returns the report. A retry carries on from the partitions that the last try finished."""
        command = [os.environ.get("HEDGEROW", "hedgerow"), "run", os.environ["HEDGEROW_JOB"], "-p", f"date={ds}"]
        options = shlex.split(os.environ.get("HEDGEROW_OPTIONS", ""))
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            finished = subprocess.run([*command, "--report", report, *options])
            if finished.returncode in (BAD_CONFIG, BAD_DATA):  # another try would fail alike
                raise AirflowFailException(json.loads(report.read_text())["error"])
            finished.check_returncode()
            return json.loads(report.read_text())

    rank()


nightly_ranking()
