"""100 fully grown random-forest trees against scikit-learn, one thread each."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import hedgerow
from benchmarks import workload
from benchmarks.measure import print_header, print_row, race, ratio, timer


def main(folder):
    training = workload.features(100_000, 1, seed=1)
    forest = RandomForestClassifier(100, random_state=0, n_jobs=-1).fit(training, workload.clicks(training))
    forest.set_params(n_jobs=1)
    rows = workload.features(100_000, 1, seed=2)
    model = hedgerow.load_model(forest)
    np.testing.assert_array_equal(model.predict(rows), forest.predict_proba(rows)[:, 1])
    calls = {"ours": lambda: model.predict(rows, threads=1), "theirs": lambda: forest.predict_proba(rows)}
    times = race({name: timer(call, len(rows)) for name, call in calls.items()}, rounds=5)
    leaves = np.mean([tree.get_n_leaves() for tree in forest.estimators_])
    print_header("ns a row, on a NumPy array", "hedgerow", "scikit-learn", "Times as fast")
    gain = ratio(times["theirs"], times["ours"])
    print_row(f"100 trees of {leaves:,.0f} leaves", times["ours"], times["theirs"], gain)
