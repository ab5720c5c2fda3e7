"""The hardware, and what is installed on it."""

import os
import platform
import re
import shutil
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path

PACKAGES = (
    "quappy", "numpy", "scipy", "pandas", "nutpie", "statsmodels", "scikit-learn", "glum", "pymc", "pymc-extras",
    "numpyro", "jax", "R:base", "R:lme4", "R:glmmTMB",
)  # fmt: skip
CORES = os.cpu_count() or 1


@cache
def version_of(package: str) -> str | None:
    """None if it is not installed. "R:lme4" names a package of R's."""
    if package.startswith("R:"):
        if not shutil.which("Rscript"):
            return None
        command = ["Rscript", "-e", f"cat(format(packageVersion('{package.removeprefix('R:')}')))"]
        return subprocess.run(command, capture_output=True, text=True).stdout or None
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def description() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    names = {package: "R" if package == "R:base" else package.removeprefix("R:") for package in PACKAGES}
    versions = ", ".join(f"{name} {version_of(package) or 'absent'}" for package, name in names.items())
    return (
        f"{_processor()}, {CORES} cores, {memory / 1e9:.0f} GB, {platform.system()} {platform.machine()}.\n"
        f"Python {platform.python_version()}, {versions}."
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.processor()
