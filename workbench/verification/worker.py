"""What runs inside a worker process. It keeps a log, from which its parent can tell how it died."""

import faulthandler
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle

from workbench.checks.runner import Judged
from workbench.host.watch import watcher
from workbench.verification.jobs import Context, Job

ENTERED, LEFT = "\n@workbench entered ", "\n@workbench left"
STDERR = 2

_state: dict[str, Any] = {}


def detach(log: str, parent: int) -> int:
    """Returns its id. In a session of its own it is spared Ctrl-C, and can be ended with all that it starts."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        os.setsid()
        threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), STDERR)
    faulthandler.enable(STDERR, all_threads=False)
    return os.getpid()


def _follow(parent: int) -> None:
    """A parent that is killed cannot end its workers."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)


def load(payload: bytes, timeout: float | None) -> str | None:
    """Returns the device that the backend finds."""
    import scipy.linalg  # noqa: F401  (loaded now, so that the thread limit reaches its BLAS)
    from threadpoolctl import threadpool_limits

    context: Context = cloudpickle.loads(payload)
    _state.update(context=context, timeout=timeout)
    if not context.own_cases:
        threadpool_limits(1, "blas")
    watcher.set(_watch)
    return context.backend.device_in_use()


def judge(job: Job) -> list[Judged]:
    os.ftruncate(STDERR, 0)
    return _state["context"].judge(job)


@contextmanager
def _watch(check: str, call: str) -> Iterator[None]:
    os.write(STDERR, f"{ENTERED}{check} {call}\n".encode())
    if _state["timeout"] is not None:  # this watchdog is a C thread, so it fires even while the GIL is held
        faulthandler.dump_traceback_later(_state["timeout"], exit=True, file=STDERR)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        os.write(STDERR, LEFT.encode())
