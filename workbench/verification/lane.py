"""One worker process at a time, started again whenever foreign code ends it or leaves it unfit."""

import contextlib
import os
import re
import signal
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError
from pathlib import Path
from typing import Any

from workbench.checks.runner import Judged
from workbench.checks.trial import Verdict
from workbench.core.resources import PACKAGE
from workbench.host.pickling import dumps
from workbench.verification import worker
from workbench.verification.jobs import Context, Job

IN_PLACE = "Pass isolate=False to run it in this process"
WORDS_QUOTED = 300
# Otherwise loky takes a framework's import for a leak and replaces the worker, and JAX takes most of a GPU.
ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(2**60), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def pack(context: Context, *, by_value: bool = False) -> bytes:
    """`by_value` sends the user's modules along, for a worker that cannot import them."""
    functions = getattr(context.backend, "functions", []) if by_value else []
    try:
        return dumps(context, functions)
    except Exception as error:
        raise TypeError(f"the function cannot be sent to a worker process ({error}). {IN_PLACE}") from error


class Lane:
    def __init__(self, context: Context, timeout: float | None) -> None:
        self.context, self.timeout, self.device = context, timeout, None
        self._payload = pack(context)
        self._pool: Any = None
        self._pid: int | None = None
        self._canary: Job | None = None
        """The last job that this worker passed."""
        self._closed = False
        descriptor, name = tempfile.mkstemp(prefix="workbench-", suffix=".log")
        os.close(descriptor)
        self._log = Path(name)

    def judge(self, job: Job) -> list[Judged]:
        self._start()
        try:
            judged = self._ask(worker.judge, job)
        except BrokenExecutor as error:
            return self._after_death(job, error)
        verdicts = [verdict for *_, verdict in judged]
        if any(verdict.cause in ("error", "kernel-fault") for verdict in verdicts):
            self._retire_if_unfit(verdicts)
        elif verdicts and all(verdict.status == "pass" and verdict.ratio > 0 for verdict in verdicts):
            self._canary = self._canary or job
        return judged

    def _ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        pool = self._pool
        if self._closed or pool is None:
            raise CancelledError
        return pool.submit(function, *arguments).result()

    def _start(self) -> None:
        if self._pool is not None or self._closed:
            return
        from loky import ProcessPoolExecutor

        self._pool = ProcessPoolExecutor(1, env=ENVIRONMENT)
        try:
            self._pid = self._ask(worker.detach, str(self._log), os.getpid())
            try:
                self.device = self._ask(worker.load, self._payload, self.timeout)
            except (ImportError, AttributeError):
                self._payload = pack(self.context, by_value=True)
                self.device = self._ask(worker.load, self._payload, self.timeout)
        except (BrokenExecutor, ImportError, AttributeError) as error:
            why = _last_words(self._read_log()) if isinstance(error, BrokenExecutor) else str(error)
            raise ValueError(f"a worker process could not load the code to check ({why}). {IN_PLACE}") from error

    def _retire_if_unfit(self, verdicts: list[Verdict]) -> None:
        """An error can outlive its call, as in a broken CUDA context. Then what passed before fails now."""
        if self._canary is None:
            fit = not any(re.search("(?i)cuda", verdict.message) for verdict in verdicts)
        else:
            try:
                fit = all(verdict.status == "pass" for *_, verdict in self._ask(worker.judge, self._canary))
            except BrokenExecutor:
                fit = False
        if not fit:
            self._stop()

    def _after_death(self, job: Job, error: BrokenExecutor) -> list[Judged]:
        log = self._read_log()
        self._stop()
        if self._closed:
            raise CancelledError
        heading, _, rest = log.rpartition(worker.ENTERED)[2].partition("\n")
        check, _, call = heading.partition(" ") if worker.ENTERED in log else ("forward", "", "")
        verdict = _obituary(call if worker.LEFT not in rest else "", rest, str(error), self.timeout)
        if check == "gradient":
            forward = self.judge(job._replace(checks=("forward",))) if "forward" in job.checks else []
            return forward + self.context.settle(job, ["gradient"], verdict)
        return self.context.settle(job, ["forward"], verdict) or self.context.settle(job, ["gradient"], verdict)

    def _read_log(self) -> str:
        with contextlib.suppress(OSError):
            return self._log.read_text(errors="replace")
        return ""

    def _stop(self) -> None:
        pool, pid, self._pool, self._pid, self._canary = self._pool, self._pid, None, None, None
        if pool is not None:
            pool.shutdown(kill_workers=True)
        if pid is not None and sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)  # whatever it started

    def close(self) -> None:
        """May be called from another thread, to end a job under way."""
        self._closed = True
        self._stop()
        self._log.unlink(missing_ok=True)


def _obituary(call: str, log: str, error: str, timeout: float | None) -> Verdict:
    frames = re.findall(r'^  File "(.*)", line (\d+) in (.*)$', log, re.MULTILINE)
    theirs = [
        frame
        for frame in frames
        if not frame[0].startswith(str(PACKAGE)) and not re.search("/(lib/python|loky)|^<frozen", frame[0])
    ]
    where = " ({}, line {}, in {})".format(Path(theirs[0][0]).name, *theirs[0][1:]) if theirs else ""
    where = where.replace("<dynamic-code>, ", "")  # cloudpickle's name for a notebook or a script
    if re.search(r"^Timeout \(", log, re.MULTILINE):
        return Verdict("fail", f"{call} had not returned after {timeout:g} s{where}", "timeout")
    code = re.search(r"\{(\w+)\((-?\d+)\)\}", error)
    how = "" if code is None else f" with status {code[2]}" if code[1] in ("EXIT", "UNKNOWN") else f" by {code[1]}"
    message = f"{call} ended the process{how}{where}" if call else f"the process ended{how} after the call had returned"
    words = _last_words(log)
    return Verdict("fail", message + (f"\nits last words: {words}" if words else ""), "crash")


def _last_words(log: str) -> str:
    said = re.split(r"Fatal Python error|@workbench left", log)[0]
    lines = [line.strip() for line in said.splitlines() if re.search("[A-Za-z]{3}", line)]
    return " ".join(lines[-3:])[-WORDS_QUOTED:]
