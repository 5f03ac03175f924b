"""From a run's failures to their causes: shrink one, see what it depends on, and credit the others that share that."""

import dataclasses
from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from workbench.backends.claims import Convention
from workbench.cases.case import Case
from workbench.cases.neighbours import Sketch
from workbench.cases.scope import Scope
from workbench.checks.causes import Cause
from workbench.checks.trial import Verdict
from workbench.core import dtypes
from workbench.diagnosis.shrinking import Feature, Probe, Shrinker, is_empty, kind_of
from workbench.reports.result import Result

MOST_ROUNDS = 8
REPEATS = 2
SIMILAR = 30
NO_PIVOTING = Cause("pivoting", "It fails on a tiny leading entry, and passes on a matrix that needs no pivoting.")


class Failure(NamedTuple):
    place: int
    result: Result
    sketch: Sketch


def diagnose(results: Sequence[Result], scope: Scope, probe: Probe) -> list[Result]:
    """Of one operation's results for one check, on built-in cases."""
    revised = list(results)
    waiting = [
        Failure(place, result, Sketch.of(Case.from_id(result.case)))
        for place, result in enumerate(results)
        if result.status == "fail"
    ]
    for _ in range(MOST_ROUNDS):
        if not waiting:
            break
        example = min(waiting, key=_awkwardness)
        inquiry = Inquiry(example.result, example.sketch, scope, probe)
        cause, shares = inquiry.conclude({(result.operand, result.cause) for result in results})
        alike = {failure.place for failure in waiting if failure is example or shares(failure)}
        for place in alike:
            revised[place] = dataclasses.replace(results[place], cause=cause.name, evidence=cause.evidence)
        revised[example.place] = dataclasses.replace(revised[example.place], smallest=inquiry.smallest.id)
        waiting = [failure for failure in waiting if failure.place not in alike]
    return revised


def credit_convention(results: Sequence[Result], convention: Convention, cause: str, probe: Probe) -> list[Result]:
    """Where a finding's example passes under another convention, all of that finding says so."""
    hint, revised = f"It would pass with {convention!r}.", list(results)
    for example in results:
        if not example.smallest or (cause == "conjugate" and example.cause != cause):
            continue
        verdicts = [verdict for *_, verdict in probe(Case.from_id(example.case), example.check)]
        if verdicts and all(verdict.status == "pass" for verdict in verdicts):
            evidence = f"{example.evidence} {hint}" if example.cause == cause else hint
            for place, result in enumerate(results):
                if (result.cause, result.evidence) == (example.cause, example.evidence):
                    revised[place] = dataclasses.replace(result, cause=cause, evidence=evidence)
    return revised


def _level(result: Result) -> float:
    """Roughly, its relative error."""
    dtype = dtypes.parse(result.dtype)
    return result.ratio * (1 if dtypes.is_integer(dtype) else dtypes.eps(dtype))


def _awkwardness(failure: Failure) -> tuple:
    """The plainest case that is still large enough to show a pattern says most."""
    sketch, entries = failure.sketch, sum(map(prod, failure.sketch.origin.shapes))
    tiny = sketch.dimensions is None or min(sketch.dimensions) < 2 or sketch.dimensions[0] < 3
    unnamed = failure.result.cause in ("unknown", "precision")
    return (
        is_empty(sketch),
        sketch.layout != "contiguous",
        sketch.broadcasts,
        sketch.family != "random",
        tiny,
        unnamed,
        entries,
    )


class Inquiry(Shrinker):
    def conclude(self, seen_patterns: set[tuple[str | None, str | None]]) -> tuple[Cause, Callable[[Failure], bool]]:
        """The cause, and a test of whether another failure shares it.

        `seen_patterns` pairs each operand with the causes that its own failures fit.
        """
        result = self.result
        own = Cause(result.cause or "unknown", result.evidence)
        if self.kind == "timeout":  # each further try could cost as long again
            return own, self._same_kind
        reruns = [self._verdict(self.sketch) for _ in range(1 if self.kind == "crash" else REPEATS)]
        if any(verdict and verdict.status == "pass" for verdict in reruns):
            name = "nondeterministic" if self.kind == "values" else own.name
            return Cause(name, "The same case passed when it was run again."), self._same_kind

        self._shrink()
        cause = self._name(own, reruns) if self.kind == "values" else own
        if own.name == "error" and self.example.family in ("permutation", "tiny-leading") and self._lacks_pivoting():
            cause = NO_PIVOTING
        if cause == Cause():
            cause = own = Cause(evidence="No simple change makes it right.")
        evidence = " ".join(dict.fromkeys(filter(None, [cause.evidence, *(f.evidence for f in self.features)])))

        def shares(other: Failure) -> bool:
            if not (self._same_kind(other) and all(feature.present(other.sketch) for feature in self.features)):
                return False
            if self.kind == "malformed" or cause != own or self.kind != "values":
                return True
            # The example's own pattern named the cause, so another clear pattern is another fault. So is a far larger
            # error: it must not be taken for rounding, nor waived with it.
            theirs = other.result.cause
            distinct = theirs not in (own.name, "unknown", "precision") and not any(_awkwardness(other)[:5])
            larger = (
                own.name in ("precision", "scale")
                and theirs != own.name
                and not _level(other.result) <= SIMILAR * _level(result)
            )
            return not distinct and not larger and (other.result.operand, own.name) in seen_patterns

        return Cause(cause.name, evidence), shares

    def _same_kind(self, other: Failure) -> bool:
        return kind_of(other.result.cause, other.result.message) == (self.kind, self.partial)

    def _name(self, own: Cause, reruns: Sequence[Verdict | None]) -> Cause:
        if self.partial:
            return Cause("option", "It passes when it is asked for every gradient, with every cotangent given.")
        causes = [feature.cause for feature in self.features]
        for name in ("layout", "broadcast", "unread"):
            if name in causes:
                return Cause(self._unread_cause() if name == "unread" else name)
        if own.name not in ("scale", "zero", "unwritten"):
            if self._lacks_pivoting():
                self.features.clear()
                return NO_PIVOTING
            if own.name == "conjugate" or self._needs_imaginary_parts():
                return self._conjugate(own)
        if None in causes and own.name == "batch":
            return Cause()
        if "shape" in causes and own.name == "zero":
            return Cause("shape")
        if "batch" in causes:
            return own if own.name == "batch" else Cause("batch")
        if own.name not in ("unknown", "precision", "non-finite"):
            return own
        if any(v and abs(v.ratio / self.result.ratio - 1) > 0.01 for v in reruns if self.result.ratio > 0):
            return Cause("nondeterministic", "The same case gives another error each time.")
        for name in ("option", "shape"):
            if name in causes and own.name != "precision":
                return Cause(name)
        if own.name == "unknown" and self._passes(self.example._replace(family="symmetric")):
            return Cause("transpose", "The same case passes when the matrix is real and symmetric.")
        on_diagonal = self._verdict(self.example._replace(family="diagonal")) if own.name == "unknown" else None
        if on_diagonal and on_diagonal.evidence == "Only the diagonal is wrong.":
            return Cause("diagonal", "Given a diagonal matrix, only the diagonal is wrong.")
        return own

    def _lacks_pivoting(self) -> bool:
        sketch = self.example._replace(dimensions=self.scope.dimensions((6, 6, 2)))
        if not self._passes(sketch._replace(family="dominant")):
            return False
        verdict = self._remembered(sketch._replace(family="tiny-leading"))
        return verdict is not None and verdict.status == "fail"

    def _needs_imaginary_parts(self) -> bool:
        case = self.example.origin
        if self.sketch.family != "random" or not any(dtypes.is_complex(spec.dtype) for spec in case.output_specs):
            return False
        options = {
            name: value.real if isinstance(value, complex) else value for name, value in self.example.options.items()
        }
        return self._passes(self.example._replace(family="real", options=options))

    def _conjugate(self, own: Cause) -> Cause:
        self.features = [f for f in self.features if f.cause != "batch"]
        present = Feature("conjugate", "", lambda s: any(dtypes.is_complex(x.dtype) for x in s.origin.output_specs))
        self.features.append(present if own.name != "conjugate" else present._replace(present=lambda s: True))
        return (
            own
            if own.name == "conjugate"
            else Cause("conjugate", "The same case passes when the imaginary parts are zero.")
        )
