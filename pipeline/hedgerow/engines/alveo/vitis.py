"""Builds the kernel into an xclbin with Vitis."""

import shutil
import subprocess
from pathlib import Path

from hedgerow.engines.alveo.protocol import KERNEL_NAME, Build
from hedgerow.errors import ConfigError, PlatformError

SOURCE = Path(__file__).with_name("kernel.cpp")


def build_xclbin(output: Path, platform: str, build: Build, target: str, config: Path | None) -> Path:
    """Compiles and links the kernel, and returns the folder that has Vitis's logs and reports.

    An earlier xclbin at `output` stays until the new one is whole.
    """
    if output.suffix != ".xclbin" or output.is_dir():
        raise ConfigError(f"{output} must be a file whose name ends in .xclbin")
    if build.columns % 64:
        raise ConfigError(f"--columns must be a multiple of 64, not {build.columns}")
    compiler = shutil.which("v++")
    if not compiler:
        raise ConfigError("v++ is not on the PATH; install Vitis, and source its settings64.sh")
    work = output.absolute().with_suffix(".build")
    try:
        work.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot make the folder {work}: {error.strerror}") from None

    if Path(platform).is_file():
        platform = str(Path(platform).absolute())
    command = [compiler, "--target", target, "--platform", platform]
    if config:
        command += ["--config", str(config.absolute())]
    defines = ["-D", f"LANES={build.lanes}", "-D", f"DEPTH={build.depth}", "-D", f"COLUMNS={build.columns}"]
    compiled = work / f"{KERNEL_NAME}.xo"
    linked = work / f"{KERNEL_NAME}.xclbin"
    _run_step(command, "--compile", ["--kernel", KERNEL_NAME, *defines, str(SOURCE)], compiled)
    _run_step(command, "--link", [str(compiled)], linked)
    linked.replace(output)
    return work


def _run_step(command: list[str], step: str, arguments: list[str], output: Path) -> None:
    """Runs v++ in the output's folder, where it leaves its logs."""
    work = output.parent
    output.unlink(missing_ok=True)
    finished = subprocess.run([*command, step, *arguments, "--output", output], cwd=work, check=False)
    if finished.returncode or not output.exists():
        raise PlatformError(f"v++ {step} failed with exit code {finished.returncode}; its logs are in {work}")
