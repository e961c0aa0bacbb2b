"""What each CatBoost loss means for the link."""

import re
from typing import Any

from hedgerow.forests.forest import LinkFunction

# CatBoost predicts the raw score for these, even where that is a logarithm.
_WITHOUT_LINK = """
    RMSE MAE MAPE RMSPE Quantile MultiQuantile GroupQuantile LogLinQuantile Expectile Lq Huber LogCosh
    MultiRMSE MultiRMSEWithMissingValues Cox SurvivalAft
    PairLogit PairLogitPairwise YetiRank YetiRankPairwise LambdaMart StochasticFilter StochasticRank
    QueryRMSE QuerySoftMax QueryCrossEntropy
"""
LINKS: dict[str, LinkFunction] = {
    **dict.fromkeys(_WITHOUT_LINK.split(), "identity"),
    **dict.fromkeys(["Logloss", "CrossEntropy", "Focal", "MultiLogloss", "MultiCrossEntropy"], "sigmoid"),
    "MultiClassOneVsAll": "sigmoid",
    "MultiClass": "softmax",
    "Poisson": "exp",
    "Tweedie": "exp",
    "RMSEWithUncertainty": "mean_and_variance",
}
CUSTOM = "PythonUserDefinedPerObject", "PythonUserDefinedMultiTarget", "PythonUserDefinedMultiRegression", "Custom"

# The keys of a model's metadata that name a loss. A sum of models keeps each part's keys, after a prefix.
LOSS_KEY = re.compile(r"(model\d+:)*(params|loss_function)")


def losses_of(info: dict[str, Any]) -> set[str]:
    """Returns the model's loss, or else those of the models that were summed to make it. It may record none."""
    loss_by_key = {}
    for key, value in info.items():
        if LOSS_KEY.fullmatch(key):
            loss = value.get("loss_function", {}) if key.endswith("params") else value
            if "type" in loss:
                loss_by_key[key] = loss["type"]
    for key in "loss_function", "params":
        if key in loss_by_key:
            return {loss_by_key[key]}
    return set(loss_by_key.values())


def link_function(info: dict[str, Any], *, is_classifier: bool | None, outputs: int) -> tuple[LinkFunction, str]:
    """Returns the link, and why it is not known, if it is not. `is_classifier` is None where nothing tells."""
    losses = losses_of(info)
    functions: set[LinkFunction] = set()
    for loss in sorted(losses):
        if loss in LINKS:
            functions.add(LINKS[loss])
        elif loss not in CUSTOM:
            return "identity", f"its loss, {loss}, is not one that hedgerow knows"
        elif is_classifier is None:
            return "identity", "its loss was a custom one, and its file does not say whether it is a classifier"
        elif is_classifier:
            functions.add("softmax" if outputs > 1 else "sigmoid")
        else:
            functions.add("identity")
    if not functions:
        return "identity", "it does not record its loss"
    if len(functions) > 1:
        return "identity", f"it sums models of unlike losses ({', '.join(sorted(losses))})"
    function = functions.pop()
    if function in ("exp", "mean_and_variance") and "params" not in info:
        return "identity", "it sums regressors that have one, and CatBoost leaves it off their sum"
    return function, ""
