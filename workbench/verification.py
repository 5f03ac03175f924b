"""`verify`: cases, through backends and checks, into a report."""

import functools
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from workbench import backends, provenance
from workbench.backends import Backend
from workbench.cases.plan import Level
from workbench.checks.runner import judge, rehearse
from workbench.cuda.gpu import has_driver
from workbench.errors import BackendUnavailable
from workbench.reports.report import Report
from workbench.reports.result import Check, Result
from workbench.selection import Task, listed, select

CHECKS: tuple[Check, ...] = ("forward", "gradient")


def verify(
    ops: Any = None,
    *,
    backend: Any = None,
    dtypes: Any = None,
    sizes: int | Sequence[int] | None = None,
    matrices: Any = None,
    cases: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    checks: str | Sequence[str] | None = None,
    level: Level = "quick",
    seed: int = 0,
    metadata: Mapping[str, Any] | None = None,
) -> Report:
    """Checks operations and their gradients, and returns the report. Each list may be a single item.

    ops: names; by default the whole catalogue.
    backend: names, or "all" that can run here; by default "cuda", or "emulator" without a GPU.
    dtypes, sizes: narrow the built-in cases to these element types, and to matrices of these orders.
    matrices: arrays or Matrix Market files, which replace the built-in cases.
    cases, exclude: globs over case ids. A whole id is run even if no level lists it.
    checks: "forward", "gradient" or both.
    level: "full" adds more sizes and the very large cases.
    metadata: labels to record in the report, such as a commit.
    """
    import scipy.linalg  # noqa: F401  (loaded now, so that the thread limit reaches its BLAS)
    from threadpoolctl import threadpool_limits

    started = time.monotonic()
    wanted: list[Any] = listed("checks", checks) or list(CHECKS)
    if not set(wanted) <= set(CHECKS):
        raise ValueError(f"checks must be 'forward', 'gradient' or both, not {checks!r}")
    if metadata is not None and not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}")
    tasks = select(ops, dtypes, sizes, matrices, cases, exclude, level, seed)
    chosen, notes = _choose_backends(backend)

    results: list[Result] = []
    # On small matrices BLAS's threads cost more than they give.
    with threadpool_limits(1 if matrices is None else None, "blas"):
        for each in chosen:
            results += _run(tasks, each, wanted)
            notes += each.notes({task.case.op.name for task in tasks})

    facts = {"backend": "; ".join(f"{each.name}: {each.description}" for each in chosen)}
    for each in chosen:
        facts |= each.provenance()
    facts |= {
        "hardware": provenance.hardware(),
        "versions": provenance.versions(),
        "package sources": provenance.package_digest(),
        "level": level,
        "seed": str(seed),
        "date": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "duration": f"{time.monotonic() - started:.1f} s",
    }
    facts |= {
        f"{label} (yours)" if label in facts else str(label): str(text) for label, text in (metadata or {}).items()
    }
    return Report(results, facts, notes)


def _choose_backends(backend: Any) -> tuple[list[Backend], list[str]]:
    """The backends, and notes on any that might have been expected and did not run."""
    if backend is None:
        reason = backends.why_unavailable("cuda") if has_driver() else None
        notes = [f"This machine has an NVIDIA driver, but {reason}"] if reason else []
        return [backends.get(backends.for_kernels())], notes
    if isinstance(backend, str) and backend == "all":
        chosen, missing = [], []
        for name in backends.NAMES:
            try:
                chosen.append(backends.get(name))
            except BackendUnavailable:
                missing.append(name)
        return chosen, [f"Not available here: {', '.join(missing)}. `workbench info` says why."] if missing else []
    return list(dict.fromkeys(map(backends.get, listed("backend", backend) or []))), []


def _progress(items: Iterable[Any], total: int, what: str) -> Iterable[Any]:
    """A bar, on a terminal only."""
    from tqdm import tqdm

    return tqdm(items, what, total, leave=False, disable=None, unit="")


def _run(tasks: Sequence[Task], backend: Backend, checks: Sequence[Check]) -> list[Result]:
    objections = [task.matrix.objection(task.case.op, task.case.dtype) if task.matrix else None for task in tasks]
    runnable = [task.case for task, objection in zip(tasks, objections, strict=True) if not objection]
    calls = [functools.partial(rehearse, case, checks) for case in runnable if backend.implements(case.op)]
    backend.prepare(calls, functools.partial(_progress, what="compiling kernels"))

    results = []
    for (case, matrix), objection in _progress(
        zip(tasks, objections, strict=True), len(tasks), f"checking on {backend.name}"
    ):
        source = "" if matrix is None else f"matrices=[{matrix.path!r}], " if matrix.path else "matrices=..., "
        selector = f"cases=[{case.id!r}]" if matrix is None else f"dtypes=[{case.dtype.name!r}], seed={case.seed}"
        again = f"wb.verify({case.op.name!r}, backend={backend.name!r}, {source}{selector})"
        for check, operand, verdict in judge(case, backend, checks, objection):
            well_conditioned = case.family.gradient == "must conclude" or (check == "forward" and case.family.broken)
            results.append(
                Result(
                    op=case.op.name,
                    backend=backend.name,
                    case=case.id,
                    dtype=case.dtype.name,
                    check=check,
                    operand=operand,
                    matrix=matrix.name if matrix else None,
                    must_conclude=well_conditioned,
                    again=again,
                    **verdict._asdict(),
                )
            )
    return results
