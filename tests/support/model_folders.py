"""Makes a folder an MLflow model."""

import yaml


def describe_for_mlflow(folder, **flavors):
    """Writes the folder's `MLmodel` file, with these flavors beside the pyfunc that MLflow always adds."""
    flavors["python_function"] = {"env": {"conda": "conda.yaml"}, "loader_module": "mlflow.pyfunc.model"}
    (folder / "MLmodel").write_text(yaml.safe_dump({"flavors": flavors, "mlflow_version": "3.19.0", "prompts": None}))
