"""A hook around every call into foreign code, which a worker process uses to time it and to name it if it dies."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Watcher = Callable[[str, str], AbstractContextManager[object]]
"""Given the check, and words for the call."""

watcher: ContextVar[Watcher] = ContextVar("watcher", default=lambda check, call: nullcontext())
