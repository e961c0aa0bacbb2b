"""What kernels are compiled for, by which process, and how that time is told."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from llvmlite import binding

from hedgerow.cluster.remote import connected
from hedgerow.kernels import cache, cpu
from hedgerow.kernels.compile_time import COMPILE_CLOCK, NOTICE
from hedgerow.kernels.dispatch import KERNELS
from hedgerow.kernels.jit import kernel, on_demand
from hedgerow.ranking.tally import Tally
from tests.support.jobs import candidates

# It calls one small kernel, and prints its answer and how many times it was compiled.
CALL_A_KERNEL = """
import numpy as np
from hedgerow.kernels.elementary import _exp_in_place, exp
print(exp(np.zeros(1))[0], len(_exp_in_place.stats.cache_misses))
"""
HOLD_A_LOCK = """
import time
from hedgerow.kernels.cache import sole_maker
with sole_maker("key"):
    print("held", flush=True)
    time.sleep(600)
"""


def call_a_kernel(home, **settings):
    environment = os.environ | {"HEDGEROW_CACHE": str(home), **settings}
    answer, compiles = subprocess.check_output([sys.executable, "-c", CALL_A_KERNEL], env=environment).split()
    assert float(answer) == 1
    return int(compiles)


@pytest.mark.skipif(len(cpu.LEVELS) == 1, reason="this architecture has one level")
@pytest.mark.parametrize(
    ("offered", "level"),
    [
        ("", "SSE"),
        ("+avx,-avx2", "SSE"),
        ("+avx2,-bmi2", "SSE"),
        ("+avx2,+sha", "AVX2"),
        ("+avx2,+avx512f,-avx512bw", "AVX2"),
        ("+avx2,+avx512bw,-avx512vbmi", "AVX-512"),
        ("+avx2,+avx512bw,+avx512vbmi,-gfni", "AVX-512"),
        ("+avx2,+avx512bw,+avx512vbmi", "AVX-512 VBMI"),
    ],
)
def test_level_needs_all_of_its_instructions(offered, level):
    assert cpu.level_among(offered).name == level


@pytest.mark.slow
@pytest.mark.skipif(not cpu.AVX2, reason="this CPU has no narrower level")
def test_cpus_of_one_level_share_their_kernels(tmp_path):
    assert call_a_kernel(tmp_path, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2") == 1
    assert call_a_kernel(tmp_path, NUMBA_CPU_NAME="znver2", NUMBA_CPU_FEATURES="+avx2,+sse4a") == 0
    assert call_a_kernel(tmp_path, NUMBA_CPU_NAME="generic") == 1


@pytest.mark.slow
def test_cache_filled_by_many_at_once_then_damaged_then_unwritable(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(call_a_kernel, [tmp_path] * 4)) == [0, 0, 0, 1]
    (entry,) = tmp_path.glob("*/*")
    content = entry.read_bytes()
    half = len(content) // 2
    for damaged in content[:half], content[:half] + b"\xcc" * half:
        entry.write_bytes(damaged)
        assert call_a_kernel(tmp_path) == 1
    assert call_a_kernel(entry / "cache") == 1


def test_lock_holds_up_others_only_while_its_holder_lives_and_for_a_while(monkeypatch):
    def seconds_to_get_it(patience):
        monkeypatch.setattr(cache, "PATIENCE_SECONDS", patience)
        started = time.monotonic()
        with cache.sole_maker("key"):
            return time.monotonic() - started

    with subprocess.Popen([sys.executable, "-c", HOLD_A_LOCK], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            assert seconds_to_get_it(patience=0.2) >= 0.2
        finally:
            holder.kill()
    assert seconds_to_get_it(patience=60) < 60


def test_part_is_compiled_when_first_reached_and_may_be_interrupted(monkeypatch):
    @on_demand
    def add(step, counts):
        counts[0] += step

    @kernel
    def count(times, counts):
        for _ in range(times):
            add(counts=counts, step=2)

    def interrupt(signature):
        raise KeyboardInterrupt

    counts = np.zeros(1)
    count(0, counts)
    ((module, name, signature),) = count.overloads[count.signatures[0]].library.demands
    part = KERNELS[module, name]
    assert not part.signatures
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(part, "compile", interrupt)
        count(3, counts)
    count(3, counts)
    assert part.signatures == [signature]
    assert counts[0] == 6


def test_read_only_arrays_share_the_code_of_writable_ones():
    total = kernel(lambda first, rest: first[0] + rest[0][0])
    writable = np.ones(1)
    read_only = np.frombuffer(np.full(1, 2.0).tobytes())
    assert [total(read_only, (writable,)), total(writable, (writable,)), total(read_only, (read_only,))] == [3, 2, 4]
    assert len(total.signatures) == 1


@pytest.mark.skipif("NUMBA_CPU_NAME" in os.environ, reason="numba has been told of another CPU")
def test_users_own_functions_are_compiled_for_this_very_cpu():
    double = numba.njit(lambda x: 2 * x)
    assert double(2) == 4
    (compiled,) = double.overloads.values()
    _, cpu_name, _ = compiled.library.codegen.magic_tuple()
    assert cpu_name == binding.get_host_cpu_name()


def test_compiling_counts_for_no_stage(monkeypatch):
    ticks = [time.perf_counter()]
    monkeypatch.setattr(time, "perf_counter", lambda: ticks[0])
    tally = Tally()
    with tally.timing("read"):
        ticks[0] += 1
        with COMPILE_CLOCK.running(), COMPILE_CLOCK.running():
            ticks[0] += 10
    assert tally.seconds == {"read": pytest.approx(1)}


@pytest.mark.slow
@pytest.mark.parametrize("cluster", ["threads", "processes"])
def test_cold_run_says_once_that_it_compiles_and_for_how_long(cluster, space, tmp_path):
    space.write(candidates([10] * 5))
    job = space.job_file(run={"cluster": cluster, "workers": 1, "engine": "flat"})
    command = [sys.executable, "-m", "hedgerow", "run", job]
    environment = os.environ | {"HEDGEROW_CACHE": str(tmp_path / "cache")}
    log = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
    assert log.count(NOTICE) == 1
    assert re.search(r"read 50 rows in [\d.]+ s, after compiling for [\d.]+ s", log)


@pytest.mark.slow
def test_compiling_since_a_workers_last_heartbeat_is_counted():
    def compile_briefly(shared, seconds):
        from hedgerow.kernels.compile_time import COMPILE_CLOCK  # the worker's own, and not a copy of ours

        with COMPILE_CLOCK.running():
            time.sleep(seconds)

    before = COMPILE_CLOCK.seconds_with_workers()
    with connected("processes", workers=1, stage=None, needs=None) as cluster:
        cluster.run(compile_briefly, None, [0.02], lambda result: None, "compiling")
    assert COMPILE_CLOCK.seconds_with_workers() - before >= 0.02


def uses_every_shortcut(table, row, count, real):
    table[-1, row] = real
    table[0][-2] = table[row, -1]
    extremes = min(row, count), max(count, row, -3), min(real, 1.5), min(1.5, real), max(real, count), max(True, False)
    return extremes, int(row), int(count > 0), int(table[0, 1]), len(table)


@pytest.mark.parametrize("real", [-2.5, np.nan])
def test_shortcuts_give_what_numba_gives(real):
    outcomes = []
    for compiled in kernel(uses_every_shortcut), numba.njit(uses_every_shortcut):
        table = np.arange(-3, 9, dtype=np.float32).reshape(4, 3).T
        answer = compiled(table, np.uint8(1), np.int32(-7), real)
        outcomes.append((repr(answer), table.tobytes(), compiled.nopython_signatures[0].return_type))
    assert outcomes[0] == outcomes[1]
