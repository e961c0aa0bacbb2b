"""Which workers have an Alveo card, and whether it can take the job."""

import sys
from collections.abc import Mapping
from contextlib import suppress

from hedgerow.cluster.interface import CARD_RESOURCE, Cluster
from hedgerow.engines.alveo.card import CardError
from hedgerow.engines.alveo.evaluator import check_fit
from hedgerow.engines.alveo.opening import CardChoice, open_card
from hedgerow.engines.alveo.protocol import Build
from hedgerow.errors import some_of
from hedgerow.forests.forest import Forest


def threads_with_card(local_threads: int) -> int:
    """How many threads of this process would share a card. A Dask worker has one only if it declares so."""
    with suppress(KeyError, ValueError):
        state = sys.modules["distributed"].get_worker().state
        return state.nthreads if state.total_resources.get(CARD_RESOURCE) else 0
    return local_threads


def check_cards(cluster: Cluster, choice: CardChoice, forests: Mapping[str, Forest]) -> None:
    """Loads the kernel on every card, before any work starts."""
    found = cluster.on_each_card(_build_or_fault, choice)
    if not found:
        raise CardError(f"no worker of {cluster} has a card; start those that do with `--resources {CARD_RESOURCE}=1`")
    if faults := [f"{where}: {own}" for where, own in found.items() if isinstance(own, str)]:
        raise CardError(f"the engine 'alveo' has no usable card in {some_of(faults, 10)}")
    for build in set(found.values()):
        check_fit(forests, build)


def _build_or_fault(choice: CardChoice) -> Build | str:
    try:
        return open_card(choice).build
    except CardError as error:
        return str(error)
