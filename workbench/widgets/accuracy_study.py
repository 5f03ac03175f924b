"""The accuracy experiment: one case, and its neighbours in condition and in size."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.cases.families import families_of
from workbench.checks.accuracy import check_forward
from workbench.checks.trial import Trial
from workbench.checks.verdict import EarlyVerdict, Verdict
from workbench.core.arrays import lift
from workbench.operations.operation import NoReference
from workbench.reports.report import Report
from workbench.widgets.residuals import Errors, errors
from workbench.widgets.subject import CONDITIONED, Setup, Subject, conditions, supported_size, takes_long_rows

Row = dict[str, Any]
SWEPT_SIZES = (2, 4, 8, 16, 32)
LARGEST_SWEPT = 128
SWEPT_ROWS = [33, 64, 129, 256, 1025]
MILD_CONDITION = 100.0


def sweeps(setup: Setup) -> list[tuple[str, Setup]]:
    """The cases around the chosen one, each with the name of what it varies. A user's matrix gets built-in ones."""
    op, supports = setup.op, setup.subject.yours.get("supports")
    if setup.matrix:
        family, size = (
            CONDITIONED if op.can_fail else "random",
            supported_size(min(setup.size, LARGEST_SWEPT), op, supports),
        )
        setup = replace(setup, matrix=None, size=size, family=family, condition=MILD_CONDITION)
    families = families_of(op, setup.dtype)
    if op.can_fail:
        decades = conditions(setup.dtype)[::2]
        swept = decades if len(decades) < 9 else decades[::2]
        points = [("condition", replace(setup, family=CONDITIONED, condition=each)) for each in swept]
    else:
        points = [("family", replace(setup, family=name)) for name in families if name != "poisoned"]
    largest = families[setup.family].largest if setup.family in families else math.inf
    larger = SWEPT_ROWS if takes_long_rows(op) else [n for n in (64, LARGEST_SWEPT) if n <= setup.size]
    sizes = sorted({supported_size(n, op, supports) for n in (*SWEPT_SIZES, *larger, setup.size)})
    return points + [("n", replace(setup, size=n)) for n in sizes if n <= largest]


def examine(setup: Setup) -> tuple[Report, list[Row], Errors | None]:
    """Runs the chosen case, and returns its report, its rows of the frame, and its residual."""
    report = setup.verify("forward")
    judged = _judge_beside_scipy(setup, "chosen")
    return report, [row for row, _ in judged], judged[0][1]


def measure(setup: Setup, sweep: str) -> list[Row]:
    return [row for row, _ in _judge_beside_scipy(setup, sweep)]


def _judge_beside_scipy(setup: Setup, sweep: str) -> list[tuple[Row, Errors | None]]:
    subjects = [setup.subject] + [Subject("scipy")] * (setup.subject.name != "scipy")
    with setup.arithmetic():
        return [_judge(setup, subject, sweep) for subject in subjects]


def _judge(setup: Setup, subject: Subject, sweep: str) -> tuple[Row, Errors | None]:
    case, found, condition = setup.case(), None, math.nan
    try:
        if objection := setup.objection():
            raise EarlyVerdict("unsupported", objection)
        trial = Trial(case, subject.backend(case.op))
        condition = _condition(setup, trial)
        outputs, info = trial.forward()
        found = None if info.any() or not outputs[0].size else _errors(trial, outputs)
        verdict: Verdict = check_forward(trial, outputs, info)
    except EarlyVerdict as early:
        verdict = early.verdict
    except NoReference as error:
        verdict = Verdict("unsupported", str(error))
    row = {
        "sweep": sweep,
        "op": setup.op.name,
        "backend": subject.name if setup.op.built_in or subject is setup.subject else "reference",
        "dtype": setup.dtype_name,
        "family": setup.matrix.name if setup.matrix else setup.family,
        "n": setup.size,
        "condition": condition,
        "status": verdict.status,
        "ratio": verdict.ratio,
        "limit": verdict.limit,
        "forward_error": float(found.forward) if found else math.nan,
        "message": verdict.message,
        "case": case.id,
    }
    return row, found


def _errors(trial: Trial, outputs: tuple) -> Errors | None:
    """The residual and the forward error of the batch's first matrix."""
    first = (0,) * len(trial.case.batch)
    if trial.op.structure == "general" and outputs[0].ndim == len(first):  # a number for each item makes one row
        first = ()
    try:
        return errors(trial.op, tuple(x[first] for x in trial.inputs), tuple(y[first] for y in outputs), trial.options)
    except IndexError:  # pivots out of range, which the verdict will name
        return None


def _condition(setup: Setup, trial: Trial) -> float:
    """The condition number of the matrix or, for an eigenproblem, of its eigenvectors."""
    if not setup.op.can_fail:
        return math.nan
    if setup.family == CONDITIONED and not setup.matrix:
        return setup.condition
    matrix = lift(np.asarray(trial.case.build()[1]))
    if setup.op.structure == "diagonalizable":
        matrix = np.linalg.eig(matrix).eigenvectors
    return float(np.max(np.linalg.cond(matrix)))
