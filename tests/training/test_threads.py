import numba

from hedgerow.training import threads


def test_training_keeps_to_the_cpu_quota_unless_told_otherwise(monkeypatch):
    monkeypatch.setattr(threads, "CPU_COUNT", 1)
    with threads.training_threads(None) as count:
        assert count == numba.get_num_threads() == 1
    with threads.training_threads(2) as count:
        assert count == min(2, numba.config.NUMBA_NUM_THREADS)
