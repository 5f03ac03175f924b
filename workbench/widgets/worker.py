"""A process that stays between calls, and is replaced when it dies or a call is abandoned."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, wait
from typing import Any

import cloudpickle

from workbench.host.pickling import dumps
from workbench.verification.lane import ENVIRONMENT
from workbench.verification.worker import detach

IN_PLACE = "Give the panel isolate=False to run it in this process"


class NotLoaded(Exception):
    """The worker could not import what a call refers to."""


def _call(payload: bytes) -> Any:
    try:
        function, arguments = cloudpickle.loads(payload)
    except (ImportError, AttributeError) as error:
        raise NotLoaded(str(error)) from None
    return function(*arguments)


def _pack(call: tuple, by_value: Sequence[Any] = ()) -> bytes:
    """The modules of the functions `by_value` are sent along."""
    try:
        return dumps(call, by_value)
    except Exception as error:
        raise ValueError(f"the function cannot be sent to a worker process ({error}). {IN_PLACE}") from error


class Worker:
    def __init__(self) -> None:
        self._pool: Any = None
        self._pid: int | None = None

    def call(self, call: tuple, users_functions: Sequence[Any], watch: Callable[[], None]) -> Any:
        """`call` is a function and its arguments. `watch` is called while it runs, and abandons it by raising."""
        try:
            try:
                return self._ask(_pack(call), watch)
            except NotLoaded:
                return self._ask(_pack(call, users_functions), watch)
        except NotLoaded as error:
            raise ValueError(f"a worker process could not load the function ({error}). {IN_PLACE}") from None
        except BrokenExecutor as error:
            self.retire()
            how = re.search(r"\{(SIG\w+)", str(error))
            raise RuntimeError(
                f"the code under test ended its process{f' by {how[1]}' if how else ''}. "
                "wb.verify will find the cases that do so"
            ) from None

    def _ask(self, payload: bytes, watch: Callable[[], None]) -> Any:
        if self._pool is None:
            from loky import ProcessPoolExecutor

            self._pool = ProcessPoolExecutor(1, env=ENVIRONMENT)
            self._pid = self._pool.submit(detach, os.devnull, os.getpid()).result()
        future = self._pool.submit(_call, payload)
        try:
            while wait([future], 0.05).not_done:
                watch()
        except BaseException:
            self.retire()
            raise
        return future.result()

    def retire(self) -> None:
        pool, pid, self._pool, self._pid = self._pool, self._pid, None, None
        if pool is not None:
            pool.shutdown(kill_workers=True)
        if pid is not None and sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)  # a compiler that it started, too
