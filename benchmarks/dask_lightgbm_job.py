"""The reference job as it is written without hedgerow: python -m benchmarks.dask_lightgbm_job MODEL INPUT OUTPUT"""

import sys

import dask.dataframe as dd
import lightgbm


def best(rows):
    """Keeps each user's top 50, with ties going to the smallest item."""
    return rows.sort_values(["user_id", "score", "item_id"], ascending=[True, False, True]).groupby("user_id").head(50)


def main(model, source, output):
    booster = lightgbm.Booster(model_file=model)

    def score(rows):
        scores = booster.predict(rows[booster.feature_name()], num_threads=1)
        return best(rows[["user_id", "item_id"]].assign(score=scores))

    meta = {"user_id": "int64", "item_id": "int64", "score": "float64"}
    scored = dd.read_parquet(source).map_partitions(score, meta=meta)
    scored.shuffle("user_id").map_partitions(best, meta=meta).to_parquet(output, write_index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
