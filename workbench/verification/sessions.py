"""The ways of working through a list of jobs. Each yields `(index, verdicts)` as they come."""

import multiprocessing
import queue
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from types import TracebackType
from typing import Self

import cloudpickle

from workbench.checks.runner import Judged
from workbench.checks.trial import Verdict
from workbench.frameworks.cupy import has_driver
from workbench.host.cores import usable_cores
from workbench.verification.jobs import Context, Job
from workbench.verification.lane import Lane, pack

Outcomes = Iterator[tuple[int, list[Judged]]]
JOBS_WORTH_A_WORKER, MOST_WORKERS = 300, 8
PATIENCE = {"crash": 8, "timeout": 3}
"""Code that dies so often in one operation and dtype, and never once survives, is not run on the rest of them."""
JOBS_IN_A_CHUNK = 100


class InPlace:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.redone = 0
        """How many jobs an executor lost, which were then judged here."""

    def judge(self, job: Job) -> list[Judged]:
        return self.context.judge(job)

    def judge_all(self, jobs: Sequence[Job]) -> Outcomes:
        return enumerate(map(self.judge, jobs))

    def device(self) -> str | None:
        return self.context.backend.device_in_use()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        return None


class Isolated(InPlace):
    def __init__(self, context: Context, timeout: float | None, most_workers: int = MOST_WORKERS) -> None:
        super().__init__(context)
        self._timeout, self._lanes = timeout, [Lane(context, timeout)]
        self._threads = ThreadPoolExecutor(most_workers)
        self._most_workers = 1 if has_driver() else min(usable_cores(), most_workers)  # a GPU is not shared well

    def judge(self, job: Job) -> list[Judged]:
        return self._lanes[0].judge(job)

    def judge_all(self, jobs: Sequence[Job]) -> Outcomes:
        # One operation and dtype stay in one lane and in order, so the results do not depend on timing.
        waiting: queue.SimpleQueue[list[int]] = queue.SimpleQueue()
        for group in groups_of(jobs):
            waiting.put(group)
        count = min(self._most_workers, waiting.qsize(), len(jobs) // JOBS_WORTH_A_WORKER + 1)
        self._lanes += [Lane(self.context, self._timeout) for _ in range(count - len(self._lanes))]
        done: queue.SimpleQueue[tuple[int, list[Judged]] | BaseException] = queue.SimpleQueue()

        def work(lane: Lane) -> None:
            try:
                while True:
                    for outcome in self._judge_group(lane, jobs, waiting.get_nowait()):
                        done.put(outcome)
            except queue.Empty:
                return
            except BaseException as error:
                done.put(error)

        for lane in self._lanes:
            self._threads.submit(work, lane)
        for _ in jobs:
            if isinstance(outcome := done.get(), BaseException):
                raise outcome
            yield outcome

    def _judge_group(self, lane: Lane, jobs: Sequence[Job], indices: Sequence[int]) -> Outcomes:
        deaths: Counter[str] = Counter()
        survived = False
        for index in indices:
            hopeless = next((cause for cause, most in PATIENCE.items() if deaths[cause] >= most and not survived), None)
            if hopeless:
                words = f"not run: the first {deaths.total()} cases in this dtype all ended in a {hopeless}"
                yield index, self.context.settle(jobs[index], jobs[index].checks, Verdict("inconclusive", words))
                continue
            judged = lane.judge(jobs[index])
            fatal = {verdict.cause for *_, verdict in judged if verdict.cause in PATIENCE}
            deaths.update(map(str, fatal))
            survived |= bool(judged) and not fatal
            yield index, judged

    def device(self) -> str | None:
        return next((lane.device for lane in self._lanes if lane.device), None)

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        for lane in self._lanes:
            lane.close()
        self._threads.shutdown()
        for lane in self._lanes:  # one may have been starting a worker
            lane.close()


def groups_of(jobs: Sequence[Job]) -> list[list[int]]:
    """Indices, by operation and dtype."""
    groups: dict[tuple[str, ...], list[int]] = {}
    for index, job in enumerate(jobs):
        groups.setdefault(tuple(job.case.split("/")[:2]), []).append(index)
    return list(groups.values())


def sweep(executor: Executor, local: InPlace, jobs: Sequence[Job], timeout: float | None) -> Outcomes:
    """On an executor. A chunk that it loses is judged by `local`, so the results are those of a serial run."""
    isolate, own_cases = isinstance(local, Isolated), local.context.own_cases
    chunks: list[list[int]] = []
    for group in groups_of(jobs):
        if not chunks or len(chunks[-1]) + len(group) > JOBS_IN_A_CHUNK:
            chunks.append([])
        chunks[-1] += group

    futures, lost = {}, []
    try:
        for chunk in chunks:
            its_jobs = [jobs[index] for index in chunk]
            its_cases = {job.case: own_cases[job.case] for job in its_jobs if job.case in own_cases}
            payload = pack(local.context._replace(own_cases=its_cases), by_value=True)
            try:
                futures[executor.submit(judge_chunk, payload, its_jobs, isolate, timeout)] = chunk
            except RuntimeError:
                if not futures:
                    raise
                lost.append(chunk)
        for future in as_completed(futures):
            if future.cancelled() or future.exception():
                lost.append(futures[future])
            else:
                yield from zip(futures[future], future.result(), strict=True)
    finally:
        for future in futures:
            future.cancel()
    again = [index for chunk in lost for index in chunk]
    local.redone = len(again)
    for place, judged in local.judge_all([jobs[index] for index in again]) if again else ():
        yield again[place], judged


def judge_chunk(payload: bytes, jobs: Sequence[Job], isolate: bool, timeout: float | None) -> list[list[Judged]]:
    context = cloudpickle.loads(payload)
    if isolate and multiprocessing.current_process().daemon:
        multiprocessing.current_process().daemon = False  # as Dask's workers are, and then could start no process
    with Isolated(context, timeout, most_workers=1) if isolate else InPlace(context) as session:
        return [judged for _, judged in sorted(session.judge_all(jobs), key=lambda outcome: outcome[0])]
