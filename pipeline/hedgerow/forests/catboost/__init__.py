"""Reads CatBoost models: `cbm` and `json_model` each give a `Stored`, which `assembly` makes into a Forest."""
