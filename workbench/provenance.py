"""What a report says of the machine and the code that made it."""

import platform
from pathlib import Path

import numpy as np

from workbench.cuda.cache import usable_cores
from workbench.resources import PACKAGE, folder_digest
from workbench.version import __version__


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = models[0] if models else platform.processor() or "unknown processor"
    return f"{processor}, {usable_cores()} cores, {platform.system()} {platform.machine()}"


def versions() -> str:
    import scipy

    libraries = f"NumPy {np.__version__}, SciPy {scipy.__version__}"
    return f"linalg-workbench {__version__}, Python {platform.python_version()}, {libraries}"


def package_digest() -> str:
    return folder_digest(PACKAGE, "*.py")[:12]
