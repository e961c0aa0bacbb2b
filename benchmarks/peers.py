"""hedgerow beside the other engines, on one thread. It also draws the README's chart."""

from contextlib import suppress
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import hedgerow
from benchmarks.cases import REFERENCE, corpus_cases, reference_cases
from benchmarks.measure import print_header, print_row, race, save_chart, timer, verdict
from benchmarks.remote import Remote
from benchmarks.rivals import RIVALS, Unsupported
from hedgerow.kernels import cpu

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi2"}


def compare(case):
    """Nanoseconds a row for each engine that counts, and the names of those that get some rows wrong."""
    model = hedgerow.load_model(case.model)
    raw, linked = model.predict(case.data, raw=True), model.predict(case.data)
    calls = [case.data[at : at + case.call_rows] for at in range(0, len(raw), case.call_rows)]
    timers = {"hedgerow": timer(lambda: [model.predict(rows, threads=1) for rows in calls], len(raw))}
    if case.avx2_target and cpu.AVX2:
        narrow = Remote("hedgerow", case.model, case.data, case.call_rows, AVX2)
        np.testing.assert_array_equal(narrow.scores, raw)
        timers["AVX2"] = narrow.measure
    wrong = []
    for name, prepare in RIVALS.items() if isinstance(case.matrix, np.ndarray) else [("trainer", RIVALS["trainer"])]:
        with suppress(Unsupported):
            scores, measure = prepare(case)
            if name == "trainer":
                np.testing.assert_array_equal(raw[: len(scores)], scores)
            # Peers may sum in float32, and still count as right.
            if not any(np.abs(scores - own[: len(scores)]).max() <= 1e-5 * np.abs(own).max() for own in (raw, linked)):
                wrong.append(name)
            if name not in wrong or not case.right_peers_only:
                timers[name] = measure
    return race(timers), wrong


def fastest_peer(times):
    return min((name for name in times if name in RIVALS), key=times.get)


def draw(results):
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    for place, (label, colour) in enumerate(
        [("hedgerow", "#2e7d32"), ("fastest peer", "#78909c"), ("trainer", "#cfd8dc")]
    ):
        names = [fastest_peer(times) if label == "fastest peer" else label for times in results.values()]
        speeds = [1e3 / times[name] for name, times in zip(names, results.values(), strict=True)]
        bars = axes.barh(np.arange(len(results)) + 0.28 * (place - 1), speeds, 0.28, color=colour, label=label)
        notes = [f"{speed:.2f}" + f" {name}" * (name != label) for speed, name in zip(speeds, names, strict=True)]
        axes.bar_label(bars, notes, padding=3, fontsize=8)
    axes.set_yticks(range(len(results)), results)
    axes.set_xlabel(f"million rows a second on one thread\n{cpu.describe()}", fontsize=9)
    axes.invert_yaxis()
    axes.legend(frameon=False, loc="center right")
    save_chart(figure, "speed")


def main(folder):
    Path("build").mkdir(exist_ok=True)
    cases, results = [*reference_cases(folder), *corpus_cases()], {}
    print_header("ns a row", "hedgerow", *RIVALS, "Times the fastest", "Target")
    for case in cases:
        times, wrong = results[case.name] = compare(case)
        cells = [f"{times[name]:,.0f}" if name in times else "" for name in ("hedgerow", *RIVALS)]
        cells[1:] = [
            f"{cell} wrong".strip() if name in wrong else cell for name, cell in zip(RIVALS, cells[1:], strict=True)
        ]
        print_row(case.name, *cells, *verdict(times[fastest_peer(times)] / times["hedgerow"], at_least=case.target))
    print_header("ns a row", "hedgerow limited to AVX2", "Fastest peer, unlimited", "Times as fast", "Target")
    for case in cases:
        if "AVX2" in (times := results[case.name][0]):
            theirs = times[fastest_peer(times)]
            print_row(case.name, times["AVX2"], theirs, *verdict(theirs / times["AVX2"], at_least=case.avx2_target))
    draw({name: results[name][0] for name in REFERENCE})
