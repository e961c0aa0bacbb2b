"""Builds the kernel into an xclbin with Vitis."""

import shutil
import subprocess
from pathlib import Path

from hedgerow.engines.alveo.protocol import KERNEL_NAME, Build
from hedgerow.errors import ConfigError, PlatformError

SOURCE = Path(__file__).with_name("kernel.cpp")


def build_xclbin(output: Path, platform: str, build: Build, target: str, config: Path | None) -> Path:
    """An earlier xclbin stays until the new one is whole. Returns the folder that has Vitis's logs and reports."""
    if output.suffix != ".xclbin" or output.is_dir():
        raise ConfigError(f"{output} must be a file whose name ends in .xclbin")
    if build.columns % 64:
        raise ConfigError(f"--columns must be a multiple of 64, not {build.columns}")
    if not (compiler := shutil.which("v++")):
        raise ConfigError("v++ is not on the PATH; install Vitis, and source its settings64.sh")
    work = output.absolute().with_suffix(".build")
    try:
        work.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot make the folder {work}: {error.strerror}") from None
    compiled, linked = work / f"{KERNEL_NAME}.xo", work / f"{KERNEL_NAME}.xclbin"
    platform = str(Path(platform).absolute()) if Path(platform).is_file() else platform
    shared = ["--target", target, "--platform", platform, *(["--config", str(config.absolute())] if config else [])]
    defines = [
        word for name in ("lanes", "depth", "columns") for word in ("-D", f"{name.upper()}={getattr(build, name)}")
    ]
    steps = {compiled: ["--compile", "--kernel", KERNEL_NAME, *defines, SOURCE], linked: ["--link", compiled]}
    for made, arguments in steps.items():
        made.unlink(missing_ok=True)
        finished = subprocess.run([compiler, *shared, *map(str, arguments), "--output", made], cwd=work, check=False)
        if finished.returncode or not made.exists():
            raise PlatformError(
                f"v++ {arguments[0]} failed with exit code {finished.returncode}; its logs are in {work}"
            )
    linked.replace(output)
    return work
