"""What the processor offers: vector instructions and cache sizes."""

import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from numba import config
from numba.core.codegen import get_host_cpu_features

# As numba will compile, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can narrow.
_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
AVX2 = "+avx2" in _FEATURES
AVX512 = "+avx512bw" in _FEATURES
BYTE_PERMUTES = AVX512 and "+avx512vbmi" in _FEATURES
NEON = platform.machine() in ("aarch64", "arm64")


@cache
def cache_sizes() -> tuple[int, ...]:
    """Return the bytes of data cache at each level, nearest first, or modest sizes if the system does not tell."""
    sizes = []
    with suppress(OSError, ValueError):
        for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
            if (folder / "type").read_text().strip() != "Instruction":
                sizes.append(int((folder / "size").read_text().strip().removesuffix("K")) << 10)
    return tuple(sizes) or (32 << 10, 1 << 20, 8 << 20)


@cache
def describe() -> str:
    """Name this CPU, in enough detail to tell apart the kinds that should each be calibrated."""
    name = platform.machine()
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", lines.read(4096), re.MULTILINE))
        if len(fields) == 3:
            name = f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
    caches = "/".join(str(size >> 10) for size in cache_sizes())
    return f"{name}, {_vector_instructions()}, caches of {caches} KiB"


def _vector_instructions() -> str:
    if BYTE_PERMUTES:
        return "AVX-512 VBMI"
    if AVX512:
        return "AVX-512"
    if AVX2:
        return "AVX2"
    return "NEON" if NEON else "SSE"
