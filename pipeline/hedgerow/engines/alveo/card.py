"""One card with the kernel loaded. Each of pyxrt's traps is noted where it is avoided."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from hedgerow.engines.alveo import protocol
from hedgerow.engines.alveo.protocol import ENTRIES, ROWS, SUMS_IN, SUMS_OUT, Build
from hedgerow.errors import PlatformError

# New, queued, running and submitted. They are numbers because pyxrt has no name for running.
UNDER_WAY = 1, 2, 3, 7
# Seconds between looks at a run's state.
SHORTEST_PAUSE = 5e-5
LONGEST_PAUSE = 1e-3


class CardError(PlatformError):
    """The card cannot be used."""


@contextmanager
def failures(doing: str) -> Iterator[None]:
    """Turns what pyxrt raises into a `CardError` that says what could not be done."""
    try:
        yield
    except MemoryError:
        raise CardError(f"the card has no memory left to {doing}") from None
    except (RuntimeError, OSError, IndexError, ValueError) as error:
        raise CardError(f"cannot {doing}: {error}") from None


class Card:
    """An open card and its kernel. Any thread may fill buffers, but runs go one at a time, on `runner`."""

    def __init__(self, xrt: Any, device: Any, address: str, xclbin: Any) -> None:
        self._xrt = xrt
        self._device = device
        self.address = address
        self.uuid = xclbin.get_uuid().to_string()
        self.fault = ""  # why the card can no longer be used, if so
        self._unfinished: list[Any] = []  # never freed, since a run that timed out may yet write to them
        self.runner = ThreadPoolExecutor(1, "alveo")
        self.turns = threading.BoundedSemaphore(2)  # one batch is packed and sent while another is scored
        self.spare_buffers: list[Any] = []
        with failures(f"load the kernel {protocol.KERNEL_NAME} on card {address}"):
            if hasattr(xrt, "hw_context"):
                self._context = xrt.hw_context(device, device.register_xclbin(xclbin))
                self._kernel = xrt.kernel(self._context, protocol.KERNEL_NAME)
            else:
                self._kernel = xrt.kernel(device, device.load_xclbin(xclbin), protocol.KERNEL_NAME)
            self._banks = [self._kernel.group_id(argument) for argument in (ROWS, ENTRIES, SUMS_IN, SUMS_OUT)]
        # One range's sums are the next one's input, and XRT would silently give it a copy from another bank.
        if self._banks[SUMS_IN] != self._banks[SUMS_OUT]:
            raise CardError("the xclbin has sums_in and sums_out in different memory banks; link them to the same")

    def __str__(self) -> str:
        return f"card {self.address} ({self.build})"

    def ask_build(self, timeout: float) -> None:
        """Sets `build` from the kernel itself, which describes how it was built when it is run with no rounds."""
        buffers = [self.allocate(argument, 64) for argument in (ROWS, ENTRIES, SUMS_IN, SUMS_OUT)]
        self.send(buffers[SUMS_OUT], np.zeros(protocol.DESCRIPTION_BYTES, np.uint8))
        self.run(buffers, (0, 0, 0, 0), timeout)
        answer = self.fetch(buffers[SUMS_OUT], protocol.DESCRIPTION_BYTES // 8)
        if answer[:1].tobytes() != protocol.MAGIC or answer[1] != protocol.PROTOCOL:
            raise CardError("the kernel does not answer as this version's does; build it with `hedgerow alveo build`")
        self.build = Build(*map(int, answer[2:]))

    def allocate(self, argument: int, size: int) -> Any:
        """Makes a buffer of `size` bytes, in the memory bank of that argument of the kernel."""
        with failures(f"hold {size:,} more bytes"):
            return self._xrt.bo(self._device, size, self._xrt.bo.normal, self._banks[argument])

    def send(self, buffer: Any, values: np.ndarray) -> None:
        """Copies values to the card. It uses `write`, since a view from `map` would not keep its buffer alive."""
        with failures(f"write to card {self.address}"):
            buffer.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8), 0)  # it ignores strides
            buffer.sync(self._xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE, values.nbytes, 0)

    def fetch(self, buffer: Any, count: int) -> np.ndarray:
        """Copies the first `count` float64 values back from the card."""
        with failures(f"read from card {self.address}"):
            buffer.sync(self._xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE, 8 * count, 0)
            return buffer.read(8 * count, 0).view("<f8")

    def run(self, buffers: Sequence[Any], numbers: Sequence[int], timeout: float) -> None:
        """Runs the kernel on these arguments, and waits. A run that fails or takes too long retires the card."""
        if self.fault:
            raise CardError(self.fault)
        with failures(f"run the kernel on card {self.address}"):
            run = self._xrt.run(self._kernel)
            # One by one, since calling the kernel silently drops a bad argument.
            for position, argument in enumerate([*buffers, *map(int, numbers)]):
                run.set_arg(position, argument)
            run.start()
            deadline = time.monotonic() + timeout
            pause = SHORTEST_PAUSE
            while int(state := run.state()) in UNDER_WAY:  # `wait` would hold the GIL, and stall Dask's heartbeats
                if time.monotonic() > deadline and int(run.state()) in UNDER_WAY:
                    self._unfinished += [run, *buffers]
                    raise self.retire(f"did not finish a run in {timeout:g} s")
                time.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
        if state != self._xrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED:
            raise self.retire(f"ended a run in the state {state}")

    def retire(self, reason: str) -> CardError:
        """Ends this process's use of the card, since pyxrt cannot abort a run or reset it. Gives the error to raise."""
        self.fault = self.fault or f"card {self.address} {reason}; reset it, and restart the process that owns it"
        return CardError(self.fault)

    def unload(self) -> None:
        """Lets go of the kernel, since XRT loads another xclbin only once nothing holds this one's."""

        def between_runs() -> None:
            self.fault = f"another job has loaded a different xclbin on card {self.address}"
            self._kernel = self._context = None
            self.spare_buffers.clear()

        self.runner.submit(between_runs).result()
