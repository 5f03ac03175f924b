"""From a run's failures to their causes: shrink one, see what it depends on, and credit the others that share that."""

from collections.abc import Callable, Sequence
from math import prod

from workbench.backends.claims import Convention
from workbench.cases.neighbours import CaseSpec
from workbench.cases.scope import Scope
from workbench.checks.verdict import Cause, Verdict
from workbench.core import dtypes
from workbench.diagnosis.shrinking import Failure, Feature, Kind, Probe, Shrinker

MOST_ROUNDS = 8
"""Each round shrinks one failure. Those that are left keep the cause that was fitted to them."""
REPEATS = 2
SIMILAR = 30
"""An error this many times the example's is another fault, which must not be taken for rounding, nor waived with it."""
NO_PIVOTING = Cause("pivoting", "It fails on a tiny leading entry, and passes on a matrix that needs no pivoting.")


def diagnose(failures: Sequence[Failure], scope: Scope, probe: Probe) -> list[Failure]:
    """The failures of one check of one operation, on built-in cases, each with its cause."""
    revised, waiting = list(failures), list(range(len(failures)))
    fitted = {(failure.operand, failure.cause.name) for failure in failures}
    for _ in range(MOST_ROUNDS):
        if not waiting:
            break
        example = min(waiting, key=lambda place: _rank_as_example(failures[place]))
        diagnosis = Diagnosis(failures[example], scope, probe)
        cause, shares = diagnosis.conclude(fitted)
        alike = {place for place in waiting if place == example or shares(failures[place])}
        for place in alike:
            revised[place] = failures[place].with_cause(cause)._replace(finding=example)
        revised[example] = revised[example]._replace(smallest=diagnosis.smallest.id)
        waiting = [place for place in waiting if place not in alike]
    return revised


def credit_convention(failures: Sequence[Failure], convention: Convention, name: str, probe: Probe) -> list[Failure]:
    """Where a finding's example passes under another convention, all of that finding gets the cause `name`."""
    hint, revised = f"It would pass with {convention!r}.", list(failures)
    for example in failures:
        if not example.smallest or (name == "conjugate" and example.cause.name != name):
            continue
        judged = probe(example.spec.origin, example.check)
        if judged and all(each.verdict.status == "pass" for each in judged):
            cause = Cause(name, f"{example.cause.evidence} {hint}" if example.cause.name == name else hint)
            for place, failure in enumerate(failures):
                if failure.finding == example.finding:
                    revised[place] = failure.with_cause(cause)
    return revised


def _relative_error(failure: Failure) -> float:
    """A rough figure, which makes failures in different dtypes comparable."""
    dtype = failure.spec.origin.dtype
    return failure.verdict.ratio * (1 if dtypes.is_integer(dtype) else dtypes.eps(dtype))


def _complications(spec: CaseSpec) -> tuple[bool, ...]:
    """The things that may hide or fake a pattern in a case's error, the worst first."""
    tiny = spec.dimensions is None or min(spec.dimensions) < 2 or spec.dimensions[0] < 3
    return spec.is_empty, spec.layout != "contiguous", spec.broadcasts, spec.family != "random", tiny


def _rank_as_example(failure: Failure) -> tuple:
    """The plainest case that is still large enough to show a pattern says most."""
    unnamed = failure.cause.name in ("unknown", "precision")
    return _complications(failure.spec), unnamed, sum(map(prod, failure.spec.origin.shapes))


class Diagnosis(Shrinker):
    def conclude(self, fitted: set[tuple[str | None, str]]) -> tuple[Cause, Callable[[Failure], bool]]:
        """The cause, and a test of whether another failure shares it.

        `fitted` pairs each operand with the causes that were fitted to its own failures.
        """
        own, kind = self.failure.cause, self.kind.name
        if kind == "timeout":  # each further try could cost as long again
            return own, self._same_kind
        reruns = [self._verdict(self.spec) for _ in range(1 if kind == "crash" else REPEATS)]
        if any(verdict and verdict.status == "pass" for verdict in reruns):
            name = "nondeterministic" if kind == "values" else own.name
            return Cause(name, "The same case passed when it was run again."), self._same_kind

        self._shrink()
        cause = self._name(own, reruns) if kind == "values" else own
        if own.name == "error" and self.example.family in ("permutation", "tiny-leading") and self._lacks_pivoting():
            cause = NO_PIVOTING
        if cause.is_blank:
            cause = own = Cause(evidence="No simple change makes it right.")
        evidence = " ".join(dict.fromkeys(filter(None, [cause.evidence, *(f.evidence for f in self.features)])))

        def shares(other: Failure) -> bool:
            if not (self._same_kind(other) and all(feature.present(other.spec) for feature in self.features)):
                return False
            if cause is not own or kind != "values":
                return True
            # The example's own pattern named the cause, so another clear pattern is another fault.
            theirs = other.cause.name
            distinct = theirs not in (own.name, "unknown", "precision") and not any(_complications(other.spec))
            similar = _relative_error(other) <= SIMILAR * _relative_error(self.failure)
            larger = own.name in ("precision", "scale") and theirs != own.name and not similar
            return not distinct and not larger and (other.operand, own.name) in fitted

        return Cause(cause.name, evidence), shares

    def _same_kind(self, other: Failure) -> bool:
        return Kind.of(other.verdict) == self.kind

    def _name(self, own: Cause, reruns: Sequence[Verdict | None]) -> Cause:
        if self.kind.partial:
            return Cause("option", "It passes when it is asked for every gradient, with every cotangent given.")
        if own.name == "subnormal":  # it passes once flushing is admitted, whatever else it depends on
            self.features.clear()
            return own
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
        ratio = self.failure.verdict.ratio
        if ratio > 0 and any(rerun and abs(rerun.ratio / ratio - 1) > 0.01 for rerun in reruns):
            return Cause("nondeterministic", "The same case gives another error each time.")
        for name in ("option", "shape"):
            if name in causes and own.name != "precision":
                return Cause(name)
        if own.name == "unknown" and self._passes(self.example._replace(family="symmetric")):
            return Cause("transpose", "The same case passes when the matrix is real and symmetric.")
        on_diagonal = self._verdict(self.example._replace(family="diagonal")) if own.name == "unknown" else None
        if on_diagonal and on_diagonal.cause and on_diagonal.cause.pattern == "wrong diagonal":
            return Cause("diagonal", "Given a diagonal matrix, only the diagonal is wrong.")
        return own

    def _lacks_pivoting(self) -> bool:
        spec = self.example._replace(dimensions=self.scope.dimensions((6, 6, 2)))
        if not self._passes(spec._replace(family="dominant")):
            return False
        verdict = self._remembered(spec._replace(family="tiny-leading"))
        return verdict is not None and verdict.status == "fail"

    def _needs_imaginary_parts(self) -> bool:
        case = self.example.origin
        if self.spec.family != "random" or not any(dtypes.is_complex(spec.dtype) for spec in case.output_specs):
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
