"""`--report` tells how a run ended, and never lands among the job's data."""

import json
import signal

import pytest

import hedgerow
from tests.support.commands import command
from tests.support.jobs import candidates

FRAME = candidates([30] * 4)
FAULTS = {
    "none": lambda text: text,
    "bad value": lambda text: text.replace("top_k: 3", "top_k: x"),
    "mistyped keys": lambda text: text.replace("input:", "inptu:").replace("lookups:", "lookup:"),
    "missing parameter": lambda text: text.replace("day=1", "day=${day}") + "params: {day: null}\n",
    "bad YAML": lambda text: text + "]\n",
}


def job_file(space, source, fault="none"):
    space.write(FRAME, "day=1/a.parquet")
    space.write(FRAME[["user"]].drop_duplicates(), "../users/a.parquet")
    path = space.job_file(
        input={"path": source, "group": "user", "item": "item"}, lookups=[{"path": "users", "key": "user"}]
    )
    path.write_text(FAULTS[fault](path.read_text()))
    return path


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("source", "report"),
    [
        ("in/day=1", "in/day=1/report.json"),
        ("in/day=1", "in/day=1/logs/report.json"),
        ("in/day=1", "link/report.json"),
        ("link", "in/day=1/report.json"),
        ("in/day=*", "in/day=2/report.json"),
        ("in/*/*.parquet", "in/day=1/report.json"),
        ("in", "users/report.json"),
        ("in", "recs/report.json"),
    ],
)
def test_report_stays_out_of_the_data(source, report, fault, space):
    (space.folder / "link").symlink_to("in/day=1")
    job = job_file(space, source, fault)
    before = set(space.folder.rglob("*"))
    assert command("run", job, "--report", space.folder / report).exit_code == 2
    assert set(space.folder.rglob("*")) == before


@pytest.mark.parametrize("fault", ["bad value", "mistyped keys", "missing parameter"])
def test_faulty_job_is_reported_elsewhere(fault, space):
    report = space.folder / "logs/report.json"
    command("run", job_file(space, "in/day=1", fault), "--report", report)
    assert json.loads(report.read_text())["exit_code"] == 2


def test_job_that_cannot_be_read_still_replaces_the_last_report(space):
    report = space.folder / "report.json"
    assert command("run", job_file(space, "in/*/*.parquet"), "--report", report).exit_code == 0
    command("run", job_file(space, "in", "bad YAML"), "--report", report)
    assert json.loads(report.read_text())["status"] == "failed"


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_report_of_a_stopped_run_has_its_exit_code(number, exit_code, space, monkeypatch):
    monkeypatch.setattr(hedgerow.Job, "check", lambda job: signal.raise_signal(number))
    report = space.folder / "report.json"
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background ignores it
    try:
        assert command("run", job_file(space, "in"), "--report", report).exit_code == exit_code
    finally:
        signal.signal(signal.SIGINT, usual)
    assert json.loads(report.read_text())["exit_code"] == exit_code
