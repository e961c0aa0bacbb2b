"""The cron script and the Airflow DAG in jobs/, and the files in conf/, on the demo's data."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import hedgerow
from hedgerow.cli.demo import write_demo
from hedgerow.publishing.folders import Folder

ROOT, DAY = Path(__file__).parent.parent, "2026-01-01"
SETTINGS = {"HEDGEROW": str(Path(sys.executable).with_name("hedgerow")), "RETRY_SECONDS": "0"}


@pytest.fixture
def data(tmp_path):
    return write_demo(tmp_path / "demo").parent


def test_cron_script(data, tmp_path):
    def run(day):
        command = [ROOT / "jobs/nightly.sh", ROOT / "conf/nightly.yaml", tmp_path, day, "-p", f"data={data}"]
        finished = subprocess.run(command, env=os.environ | SETTINGS, capture_output=True, text=True)
        return finished.returncode, finished.stdout + finished.stderr

    with Folder(data / f"nightly/date={DAY}").held("other"):
        code, mail = run(DAY)
    assert (code, mail.count("is held by run other")) == (4, 3)
    assert run(DAY) == (0, "")
    assert json.loads((tmp_path / f"{DAY}.json").read_text())["users"] == 2000
    code, mail = run("1999-01-01")
    assert (code, mail.count("No such file")) == (3, 1)


def test_retrained_model_serves_the_nightly_job(data):
    trained = hedgerow.train(ROOT / "conf/retrain.yaml", {"data": data})
    assert min(trained.validation_loss) < 0.9 * trained.validation_loss[0]
    job = hedgerow.Job.load(ROOT / "conf/nightly.yaml", {"data": data, "date": DAY}, {"models.click": trained.output})
    assert job.run().users == 2000


@pytest.mark.airflow
def test_airflow_dag(data, tmp_path):
    settings = {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "jobs"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "HEDGEROW_JOB": str(ROOT / "conf/nightly.yaml"),
        "HEDGEROW_OPTIONS": f"-p data={data}",
    }

    def airflow(*arguments):
        command = [os.environ["AIRFLOW"], *arguments]
        return subprocess.run(
            command, env=os.environ | SETTINGS | settings, capture_output=True, text=True, timeout=200
        )

    airflow("db", "migrate").check_returncode()
    good, bad = (airflow("dags", "test", "nightly_ranking", day) for day in (DAY, "2026-01-02"))
    assert good.returncode == 0, good.stdout
    assert (data / f"nightly/date={DAY}/_SUCCESS").exists()
    assert bad.returncode == 1
    assert "date=2026-01-02: No such file" in bad.stdout + bad.stderr
