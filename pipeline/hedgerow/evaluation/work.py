"""What an evaluation's tasks are given, and the order in which their spills are passed on."""

from collections.abc import Iterable
from dataclasses import dataclass

from hedgerow.cluster.exchange import Spill
from hedgerow.evaluation.question import Question
from hedgerow.publishing.staging import Stage


@dataclass(frozen=True)
class Work:
    question: Question  # once the result has been read, it has a k
    stage: Stage


def by_name(spills: Iterable[Spill]) -> list[Spill]:
    """The spills in order of name, so that no sum depends on which task ended first."""
    return sorted(spills, key=lambda spill: spill.name)
