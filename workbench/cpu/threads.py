"""How many threads a call may use."""

import functools
import math
import os
from pathlib import Path
from typing import Any

from workbench.cuda.cache import usable_cores

VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def allowed_threads() -> int:
    """The least of the usual limits. BLAS's own count is one of them, so `threadpoolctl` binds us too."""
    settings = (os.environ.get(name, "").partition(",")[0].strip() for name in VARIABLES)
    limits = [int(setting) for setting in settings if setting.isdecimal()]
    limits += [usable_cores(), _container_cores(), *(pool.num_threads for pool in _blas_pools())]
    return min(limit for limit in limits if limit)


@functools.cache
def _blas_pools() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@functools.cache
def _container_cores() -> int:
    """0 for no limit."""
    try:
        quota, period = CONTAINER_QUOTA.read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no container, or "max"
        return 0
