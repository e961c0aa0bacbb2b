"""A lock on object storage, where nothing dies with a process: it lapses unless its holder keeps renewing it.

Leases are numbered, and each is claimed by creating its object only if absent. So of several runs that find a lease
lapsed, just one gets the next.
"""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hedgerow.errors import ConfigError, LockedError
from hedgerow.storage.lock import describe_holder
from hedgerow.storage.urls import Url
from hedgerow.storage.writing import writing

SECONDS = 60.0


class Lease:
    def __init__(self, folder: Url, output: Url) -> None:
        self._folder, self._output = folder, output
        self._own: Url | None = None
        self._holder = ""

    def refuse_if_held(self) -> int:
        """The number of the next lease."""
        with writing(self._folder):
            latest = max(self._folder.files(), default=None)
            with suppress(FileNotFoundError):  # it was just released
                if latest and (record := json.loads(latest.read_bytes()))["until"] > time.time():
                    left = record["until"] - time.time()
                    raise LockedError(
                        f"the output {self._output} is held by {record['holder']}, for {left:.0f} s more at least"
                    )
        return int(latest.name) + 1 if latest else 0

    @contextmanager
    def held(self, run_id: str) -> Iterator[None]:
        own, released = self._folder / f"{self.refuse_if_held():012}", threading.Event()

        def record() -> bytes:
            return json.dumps({"holder": describe_holder(run_id), "until": time.time() + SECONDS}).encode()

        def renew() -> None:
            while not released.wait(SECONDS / 4):
                with suppress(OSError):  # the next try may work, and `is_ours` has the last word
                    if not self.is_ours():
                        return
                    own.write_bytes(record())

        with writing(self._folder):
            try:
                own.write_bytes(record(), only_if_absent=True)
            except FileNotFoundError:
                raise ConfigError(f"the bucket of the output {self._output} does not exist") from None
            except OSError:  # servers differ in how they refuse
                if own not in self._folder.files():
                    raise
                self.refuse_if_held()
                raise LockedError(f"the output {self._output} is held by another run") from None
        self._own, self._holder = own, describe_holder(run_id)
        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            released.set()
            renewer.join()
            with suppress(OSError):
                for lease in sorted(self._folder.files()) if self.is_ours() else ():
                    lease.unlink()

    def is_ours(self) -> bool:
        latest = max(self._folder.files(), default=None)
        return latest is not None and latest == self._own and json.loads(latest.read_bytes())["holder"] == self._holder

    def confirm(self) -> None:
        if not self.is_ours():
            raise LockedError(f"the lease on the output {self._output} lapsed, and another run has taken it")
