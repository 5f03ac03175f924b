"""How many processor cores this process can keep busy."""

import functools
import math
import os
from pathlib import Path

CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """Counts the cores that this process may run on, or fewer if its container's quota of CPU time allows fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _container_cores() or cores)


@functools.cache
def _container_cores() -> int:
    """Returns the container's quota in whole cores, or 0 if there is no limit."""
    try:
        quota, period = CONTAINER_QUOTA.read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no container, or "max"
        return 0
