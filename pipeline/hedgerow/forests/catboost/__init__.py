"""Reads CatBoost models: `cbm` and `json_model` each give a `CatBoostModel`, which `assembly` makes into a Forest."""
