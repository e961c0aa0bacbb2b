"""hedgerow beside the other engines, on one thread. It also draws the README's chart."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import hedgerow
from benchmarks.cases import REFERENCE, corpus_cases, reference_cases
from benchmarks.measure import print_header, print_row, race, ratio, save_chart, timer
from benchmarks.remote import Remote
from benchmarks.rivals import RIVALS, Unsupported
from hedgerow.kernels import cpu

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi2"}
COLOURS = {"hedgerow": "#2e7d32", "fastest peer": "#78909c", "trainer": "#cfd8dc"}
BAR_HEIGHT = 0.28


def compare(case, peers=tuple(RIVALS)):
    """Returns the nanoseconds a row of each engine that counts, and the names of those that get some rows wrong."""
    model = hedgerow.load_model(case.model)
    raw = model.predict(case.data, raw=True)
    linked = model.predict(case.data)
    batches = [case.data[first : first + case.call_rows] for first in range(0, len(raw), case.call_rows)]
    timers = {"hedgerow": timer(lambda: [model.predict(rows, threads=1) for rows in batches], len(raw))}
    if case.also_on_avx2 and cpu.AVX2:
        narrow = Remote("hedgerow", case.model, case.data, case.call_rows, AVX2)
        np.testing.assert_array_equal(narrow.scores, raw)
        timers["AVX2"] = narrow.measure

    # Only the trainer takes a frame with strings.
    names = peers if isinstance(case.matrix, np.ndarray) else ["trainer"]
    wrong = []
    for name in names:
        try:
            scores, measure = RIVALS[name](case)
        except Unsupported:
            continue
        if name == "trainer":
            np.testing.assert_array_equal(raw[: len(scores)], scores)
        is_right = agrees(scores, raw) or agrees(scores, linked)
        if not is_right:
            wrong.append(name)
        if is_right or not case.right_peers_only:
            timers[name] = measure
    return race(timers), wrong


def agrees(scores, expected):
    """Says whether a peer's scores match the first of ours. Peers may sum in float32, and still count as right."""
    return np.abs(scores - expected[: len(scores)]).max() <= 1e-5 * np.abs(expected).max()


def fastest_peer(times):
    return min((name for name in times if name in RIVALS), key=times.get)


def draw(results):
    """Draws three bars for each model, from its engines' nanoseconds a row."""
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    for place, (label, colour) in enumerate(COLOURS.items()):
        speeds = []
        notes = []
        for times in results.values():
            name = fastest_peer(times) if label == "fastest peer" else label
            speed = 1e3 / times[name]
            speeds.append(speed)
            notes.append(f"{speed:.2f}" if name == label else f"{speed:.2f} {name}")
        positions = np.arange(len(results)) + BAR_HEIGHT * (place - 1)
        bars = axes.barh(positions, speeds, BAR_HEIGHT, color=colour, label=label)
        axes.bar_label(bars, notes, padding=3, fontsize=8)
    axes.set_yticks(range(len(results)), results)
    axes.set_xlabel(f"million rows a second on one thread\n{cpu.describe()}", fontsize=9)
    axes.invert_yaxis()
    axes.legend(frameon=False, loc="center right")
    save_chart(figure, "speed")


def rival_cell(name, times, wrong):
    words = []
    if name in times:
        words.append(f"{times[name]:,.0f}")
    if name in wrong:
        words.append("wrong")
    return " ".join(words)


def main(folder):
    Path("build").mkdir(exist_ok=True)
    cases = [*reference_cases(folder), *corpus_cases()]
    results = {}
    print_header("ns a row", "hedgerow", *RIVALS, "Times the fastest")
    for case in cases:
        times, wrong = compare(case)
        results[case.name] = times
        cells = [rival_cell(name, times, wrong) for name in RIVALS]
        print_row(case.name, times["hedgerow"], *cells, ratio(times[fastest_peer(times)], times["hedgerow"]))

    print_header("ns a row", "hedgerow limited to AVX2", "Fastest peer, unlimited", "Times as fast")
    for name, times in results.items():
        if "AVX2" in times:
            theirs = times[fastest_peer(times)]
            print_row(name, times["AVX2"], theirs, ratio(theirs, times["AVX2"]))
    draw({name: results[name] for name in REFERENCE})
