"""A lock on object storage, where nothing dies with a process: it lapses unless its holder keeps renewing it.

Leases are numbered, and each is claimed by creating its object only if absent. So of several runs that find a lease
lapsed, just one gets the next. A lease's age is told by the store's clock, so the machines' clocks need not agree.
"""

import errno
import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from hedgerow.errors import ConfigError, LockedError
from hedgerow.publishing.lock import describe_holder
from hedgerow.publishing.staging import writing
from hedgerow.tables.urls import Url

SECONDS = 60.0  # after its last renewal, a lease lapses


def cannot_lease(output: Url) -> ConfigError:
    """The error for a store on which no lease could keep a second run out."""
    return ConfigError(
        f"the store of the output {output} has no conditional write, so two runs could mix their files there; "
        "write to a file system, or to S3, Google Cloud Storage or Azure"
    )


class Lease:
    """The lease on one output. Its numbered objects are in `folder`, and the highest is the one that counts."""

    def __init__(self, folder: Url, output: Url) -> None:
        self._folder = folder
        self._output = output
        self._claimed: Url | None = None
        self._record = b""  # what this run's lease holds

    def refuse_if_held(self) -> int:
        """Raise `LockedError` if a run holds the lease. Otherwise, give the number of the next one."""
        with writing(self._folder):
            latest = max(self._folder.files(), default=None)
            if latest is None:
                return 0
            with suppress(FileNotFoundError):  # it was just released
                now = self._store_time()
                seconds_left = SECONDS - (now - latest.modified()).total_seconds()
                if seconds_left > 0:
                    holder = json.loads(latest.read_bytes())["holder"]
                    raise LockedError(f"the output {self._output} is held by {holder}, for {seconds_left:.0f} s more")
        return int(latest.name) + 1

    def _store_time(self) -> datetime:
        """The time that the store gives to an object written now."""
        probe = self._folder.parent / f"{self._folder.name}.clock-{uuid.uuid4().hex}"
        probe.write_bytes(b"")
        try:
            return probe.modified()
        finally:
            probe.unlink()

    @contextmanager
    def held(self, run_id: str) -> Iterator[None]:
        """Claim the lease or raise `LockedError`, renew it from a thread during the block, and then release it."""
        number = self.refuse_if_held()
        lease = self._folder / f"{number:012}"
        self._record = json.dumps({"holder": describe_holder(run_id)}).encode()
        with writing(self._folder):
            self._claim(lease)
        self._claimed = lease
        released = threading.Event()
        renewer = threading.Thread(target=self._renew, args=(lease, released), daemon=True)
        renewer.start()
        try:
            self._check_claim_excludes(lease)
            yield
        finally:
            released.set()
            renewer.join()
            with suppress(OSError):
                if self.is_ours():
                    for old_lease in sorted(self._folder.files()):
                        old_lease.unlink()

    def _claim(self, lease: Url) -> None:
        try:
            lease.write_bytes(self._record, only_if_absent=True)
        except FileNotFoundError:
            raise ConfigError(f"the bucket of the output {self._output} does not exist") from None
        except OSError as error:  # servers differ in how they refuse
            if error.errno == errno.ENOSYS:
                raise cannot_lease(self._output) from None
            if lease not in self._folder.files():
                raise
            # If the reply to our write was lost, the client sent it again, and was refused by our own lease.
            if lease.read_bytes() != self._record:
                self.refuse_if_held()
                raise LockedError(f"the output {self._output} is held by another run") from None

    def _check_claim_excludes(self, lease: Url) -> None:
        """Some servers that speak S3 ignore the condition on a write. A second claim shows it, by succeeding."""
        with suppress(OSError):
            lease.write_bytes(self._record, only_if_absent=True)
            raise cannot_lease(self._output)

    def _renew(self, lease: Url, released: threading.Event) -> None:
        while not released.wait(SECONDS / 4):
            with suppress(OSError):  # the next try may work, and `is_ours` has the last word
                if not self.is_ours():
                    return
                lease.write_bytes(self._record)

    def is_ours(self) -> bool:
        """Ask the store whether the latest lease is still the one that this run claimed."""
        latest = max(self._folder.files(), default=None)
        return latest is not None and latest == self._claimed and latest.read_bytes() == self._record

    def confirm(self) -> None:
        """Raise `LockedError` if another run has taken the lease over."""
        if not self.is_ours():
            raise LockedError(f"the lease on the output {self._output} lapsed, and another run has taken it")
