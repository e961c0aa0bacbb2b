"""What the processor offers: vector instructions and cache sizes."""

import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from numba import config
from numba.core.codegen import get_host_cpu_features


class Level(NamedTuple):
    """A set of instructions that kernels are compiled for. Every CPU that has them all runs the same code."""

    name: str
    llvm_cpu: str
    features: tuple[str, ...]  # by LLVM's names; the first sets this level apart from the next narrower one

    def is_among(self, offered: str) -> bool:
        """Whether a list of features, such as `+avx2,-gfni`, names this level's first and denies none of the rest."""
        flags = offered.split(",")
        is_named = all(f"+{feature}" in flags for feature in self.features[:1])
        return is_named and not any(f"-{feature}" in flags for feature in self.features)

    @property
    def flags(self) -> str:
        """The features, as LLVM and NUMBA_CPU_FEATURES take them."""
        return ",".join(f"+{feature}" for feature in self.features)


_X86_64_V2 = "sse4.2", "sse4.1", "ssse3", "sse3", "popcnt", "cx16", "sahf"
_X86_64_V3 = "avx2", "avx", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave", *_X86_64_V2
_X86_64_V4 = "avx512bw", "avx512f", "avx512cd", "avx512dq", "avx512vl", *_X86_64_V3
_ICE_LAKE_AND_ZEN_4 = "avx512vbmi", "avx512vbmi2", "avx512bitalg", "avx512vpopcntdq", "gfni", *_X86_64_V4

NEON = platform.machine() in ("aarch64", "arm64")
# The levels of this architecture, widest first.
if platform.machine() == "x86_64":
    LEVELS = [
        Level("AVX-512 VBMI", "x86-64-v4", _ICE_LAKE_AND_ZEN_4),
        Level("AVX-512", "x86-64-v4", _X86_64_V4),
        Level("AVX2", "x86-64-v3", _X86_64_V3),
        Level("SSE", "generic", ()),
    ]
else:
    LEVELS = [Level("NEON" if NEON else "no vectors", "generic", ())]


def level_among(offered: str) -> Level:
    """Return the widest level that a list of features allows."""
    return next(level for level in LEVELS if level.is_among(offered))


# NUMBA_CPU_FEATURES stands in for the CPU's own list, and NUMBA_CPU_NAME=generic empties it.
LEVEL = level_among(get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
AVX2 = "avx2" in LEVEL.features
AVX512 = "avx512bw" in LEVEL.features
BYTE_PERMUTES = "avx512vbmi" in LEVEL.features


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
    return f"{name}, {LEVEL.name}, caches of {caches} KiB"
