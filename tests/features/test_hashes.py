"""A category's hash is the one that CatBoost gives it."""

from hedgerow.features.hashes import hash_text


def test_hash_is_the_one_that_catboost_uses():
    known = {"": 797982799, "x": 3510494104, "x" * 70: 4152689225, "日本é": 2822885211}
    assert {text: hash_text(text.encode()) % 2**32 for text in known} == known
