"""A category's hash is the one that CatBoost gives it."""

from hedgerow.features.hashes import hash_texts


def test_hash_is_the_one_that_catboost_uses():
    known = {"": 797982799, "x": 3510494104, "x" * 70: 4152689225, "日本é": 2822885211}
    assert hash_texts([text.encode() for text in known]).view("u4").tolist() == list(known.values())
