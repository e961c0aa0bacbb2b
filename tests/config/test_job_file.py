"""Job files as people type and save them."""

import datetime
import json
from pathlib import Path

import numpy as np
import pytest

import hedgerow
from hedgerow.cli.demo import write_demo
from tests.support.jobs import candidates

JOB = """\
params: {date: null, k: 3}
input:
  path: in/date=${date}
  group: user
  item: item
models:
  click: click.txt
top_k: ${k}
output:
  path: recs/date=${date}
"""


def load(space, text=JOB, params=None, overrides=None, **saving):
    (space.folder / "job.yaml").write_text(text, **saving)
    return hedgerow.Job.load(space.folder / "job.yaml", {"date": "d"} if params is None else params, overrides)


@pytest.fixture(autouse=True)
def with_input(space):
    space.write(candidates([5] * 3), "date=d/a.parquet")


def test_parameters_and_overrides(space):
    spec = load(space, params={"date": "007", "k": 9}, overrides={"run.workers": "4", "models.click.raw": "true"}).spec
    assert (spec.top_k, spec.run.workers, spec.models["click"].raw) == (9, 4, True)
    assert spec.output.path == space.folder / "recs/date=007"


def test_overrides_may_be_python_values(space):
    overrides = {
        "run": {"workers": np.int64(4)},
        "top_k": None,
        "models.click.raw": True,
        "checks.max_null_share": 0.25,
        "output.keep": ("NO", "null", "a, b"),
        "input.path": Path("a: #b"),
        "params.date": datetime.date(2026, 1, 2),
    }
    spec = load(space, params={}, overrides=overrides).spec
    assert (spec.run.workers, spec.top_k, spec.models["click"].raw) == (4, None, True)
    assert (spec.checks.max_null_share, spec.output.keep) == (0.25, ["NO", "null", "a, b"])
    assert spec.input.path == [space.folder / "a: #b"]
    assert spec.output.path.name == "date=2026-01-02"


def test_override_adds_a_key_to_a_section_that_is_just_a_path(space):
    output = load(space, JOB.replace("output:\n  path:", "output:"), overrides={"output.keep": "[a]"}).spec.output
    assert (output.path.name, output.keep) == ("date=d", ["a"])


def list_in_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"run.workers": object()}, "run.workers: .* type object"),
        ({"run.workers": True}, "must be a whole number"),
        ({"output.keep": list_in_itself()}, "levels deep"),
        ({"output.keep": ["x" * 20_000] * 300}, "expands to more than"),
        ({"score": "x" * 2_000_000}, "larger than the limit"),
        ({"a." * 5000 + "a": "1"}, "at most 20 levels"),
    ],
)
def test_override_mistake_is_named(overrides, message, space):
    with pytest.raises(hedgerow.ConfigError, match=message):
        load(space, overrides=overrides)


def test_earlier_of_several_merges_wins(space):
    run = load(space, JOB + "run: {<<: [{workers: 1}, {workers: 2, engine: flat}]}").spec.run
    assert (run.workers, run.engine) == (1, "flat")


def test_job_written_as_json_keeps_its_characters(space):
    assert load(space, JOB + f"  keep: {json.dumps(['🌳é'])}").spec.output.keep == ["🌳é"]


def test_values_stay_as_typed(space):
    spec = load(space, JOB.replace("null", "010") + "  keep: [NO, 1e-3, 2026-12-31, 'null']\n", params={}).spec
    assert spec.output.path.name == "date=010"
    assert spec.output.keep == ["NO", "1e-3", "2026-12-31", "null"]


def test_parameter_cannot_change_the_job(space):
    value = "x\nrun: {workers: 9} ${k}"
    spec = load(space, params={"date": value}).spec
    assert (spec.output.path.name, spec.run.workers) == (f"date={value}", None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_saved_on_windows(encoding, space):
    assert load(space, "# é\n" + JOB.replace("/", "\\"), encoding=encoding, newline="\r\n").spec == load(space).spec


def test_anchors_and_merges(space):
    text = JOB.replace("click: click.txt", "click: &m {path: click.txt, raw: true}\n  like: {<<: *m, raw: false}")
    assert [(model.path.name, model.raw) for model in load(space, text).spec.models.values()] == [
        ("click.txt", True),
        ("click.txt", False),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("top_k", "topk", r"line 8: topk: unknown key \(did you mean 'top_k'\?\)"),
        ("  group", "  gruop", "line 4: input.gruop: .*'group'"),
        ("  item: item", "item: item", "line 5: item: .*belongs under `input`"),
        ("top_k: ${k}", "top_k: 3\ntop_k: 4", "line 9: top_k: this key is given twice"),
        ("${k}", "ten", "line 8: top_k: must be a whole number from 1, or all"),
        ("${k}", "0", "top_k: must be a whole number from 1"),
        ("${k}", "", "top_k: needs a value"),
        ("${k}", "${kk}", r"line 8: top_k: \$\{kk\} is not in `params`"),
        ("item: item", "item:\xa0item", "line 5: a no-break space"),
        ("  group", "\tgroup", "line 4: .*spaces, not tabs"),
        ("click.txt", "{path: m/${date}.txt}", "line 7: .*put quotes"),
        ("click.txt", '"models\\click.txt"', "line 7: .*single quotes"),
        ("click.txt", "nosuch://bucket/click.txt", "no package installed for nosuch://"),
        ("models:\n  click: click.txt\n", "", "models: this key is needed"),
        ("  item: item\n", "", "top_k needs input.item"),
        ("  click:", "  score:", "2 columns named 'score'"),
        ("click: click.txt", "click: click.txt\n  like: click.txt", "score: click \\+ like"),
        ("click: click.txt", "price: click.txt\nscore: price", "both a model and a column"),
        ("top_k", "score: click +\ntop_k", "score: cannot read"),
        ("top_k", "score: __import__('os').getcwd()\ntop_k", "is not allowed"),
        ("top_k", f"score: {'-' * 5000}click\ntop_k", "score: "),
        ("top_k", "run: {tile_rows: 1000}\ntop_k", "must be one of 512, 1024, 2048"),
        ("top_k", "run: {cluster: procesess}\ntop_k", "must be threads, processes, or"),
        ("top_k", "run: {engine: fast}\ntop_k", "run.engine: must be 'auto'"),
        (JOB, "", "is not a job"),
        (JOB, "[" * 100_000, "levels deep"),
        (JOB, "a: &a [*a]", "levels"),
        (JOB, "k0: &k0 x\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12)), "values"),
        ("top_k", "run: &a {<<: *a}\ntop_k", "levels deep"),
        ("top_k", "run: {<<: {workers: 1}, <<: {engine: flat}}\ntop_k", "given twice"),
        ("top_k", "run: {<<: workers}\ntop_k", "must be a map"),
        ("top_k", f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 300}]\ntop_k", "expands to more than"),
        ("k: 3}", f"k: 3, p: {'x' * 20_000}}}\nscore: {'${p}' * 300}", "expands to more than"),
        ("top_k", "".join(f"key{n}: 1\n" for n in range(500)) + "top_k", "the first 50 problems"),
        ("top_k", "filter: ! (a > 1)\ntop_k", "line 8: .*write `not`"),
        ("top_k", 'filter: "\\UFFFFFFFF"\ntop_k', "no character"),
        ("top_k", 'filter: "\\ud800"\ntop_k', "no character"),
        ("k: 3}", "k: 3, out: 'recs/${date}'}", "params.out: a default cannot hold"),
        (JOB, "#" * 2_000_000, "larger than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_mistake_is_named(old, new, message, space):
    with pytest.raises(hedgerow.ConfigError, match=message):
        load(space, JOB.replace(old, new)).check()


@pytest.mark.parametrize(
    ("params", "message"),
    [({}, "pass -p date="), ({"date": ""}, "needs a value"), ({"date": "d", "dat": 1}, "did you mean 'date'")],
)
def test_parameter_mistake_is_named(params, message, space):
    with pytest.raises(hedgerow.ConfigError, match=message):
        load(space, params=params)


def test_the_job_in_conf_runs_on_the_demo(tmp_path):
    write_demo(tmp_path / "demo")
    job = Path(__file__).parents[2] / "conf/nightly.yaml"
    report = hedgerow.Job.load(job, {"date": "2026-01-01", "data": tmp_path / "demo"}).run()
    assert (report.users, report.rows_out) == (2000, 2000 * 50)
