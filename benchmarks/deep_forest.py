"""100 fully grown random-forest trees against scikit-learn, one thread each: python -m benchmarks.deep_forest"""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import hedgerow
from benchmarks import workload
from benchmarks.measure import cpu_seconds, print_setting, verdict


def main():
    print_setting("scikit-learn")
    training = workload.features(100_000, 1, seed=1)
    forest = RandomForestClassifier(100, random_state=0, n_jobs=-1).fit(training, workload.clicks(training))
    forest.set_params(n_jobs=1)
    rows, model = workload.features(100_000, 1, seed=2), hedgerow.load_model(forest)
    ours, our_scores = cpu_seconds(lambda: model.predict(rows, threads=1))
    theirs, their_scores = cpu_seconds(lambda: forest.predict_proba(rows))
    np.testing.assert_array_equal(our_scores, their_scores[:, 1])
    leaves = np.mean([tree.get_n_leaves() for tree in forest.estimators_])
    print(f"100 trees of about {leaves:,.0f} leaves, on a NumPy array of {len(rows):,} rows")
    print(f"  hedgerow {ours / len(rows) * 1e9:,.0f} ns a row, scikit-learn {theirs / len(rows) * 1e9:,.0f}")
    print(f"  times as fast: {verdict(theirs / ours, at_least=3)}")


if __name__ == "__main__":
    main()
