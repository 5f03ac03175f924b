"""Shrinking a failure, one respect at a time. What cannot be taken away is what it depends on."""

import re
from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from workbench.cases.case import Case
from workbench.cases.neighbours import Sketch
from workbench.cases.scope import Scope
from workbench.checks.runner import Judged
from workbench.checks.trial import Verdict
from workbench.reports.result import Check, Result

Probe = Callable[[Case, Check], list[Judged]]
SELF_EVIDENT = ("input-modified", "unreported", "kernel-fault", "crash", "timeout", "error", "convention")
"""Causes that no neighbouring case can improve on. Nor can it on a result of the wrong shape."""
SIZES_TRIED = (1, 2, 3, 4, 8, 16, 32)
ROUND_SIZE = 32
LONG_BATCH = 10_000
"""If it takes so long a batch to fail, that is the finding, and each further try is slow."""


class Feature(NamedTuple):
    """Something without which the failure goes away."""

    cause: str | None
    evidence: str
    present: Callable[[Sketch], bool]


def is_partial(message: str) -> bool:
    """Whether it failed only when asked for some of its gradients, or given None for a cotangent."""
    return bool(re.match(r"(vjp )?with (needs=|\w+ cotangent)", message))


def kind_of(cause: str | None, message: str) -> tuple[str, bool]:
    """Failures of different kinds are never put down to one fault. Wrong values are all of one kind."""
    if raised := re.search(r"it raised \w+", message):
        return raised[0], is_partial(message)
    if re.search(r" of shape \(|it returned", message):
        return "malformed", is_partial(message)
    return cause if cause in SELF_EVIDENT else "values", is_partial(message)


class Shrinker:
    def __init__(self, result: Result, sketch: Sketch, scope: Scope, probe: Probe) -> None:
        self.result, self.scope, self._probe = result, scope, probe
        self.kind, self.partial = kind_of(self.result.cause, self.result.message)
        self.example = self.sketch = sketch
        self.smallest = sketch.origin
        self.features: list[Feature] = []
        self._seen: dict[str, Verdict | None] = {}

    def _unread_cause(self) -> str:
        masks = self.smallest.op.unread(self.smallest.shapes, self.smallest.options)
        return "option" if all(mask is True for mask in masks.values()) else "triangle"

    def _shrink(self) -> None:
        for simpler, feature in self._simplifications():
            if simpler[1:] == self.sketch[1:]:
                continue
            if self._fails(simpler):
                self.sketch, self.smallest = simpler, simpler.case(self.scope) or self.smallest
            elif feature and self.kind != "unreported" and self._passes(simpler):
                self.features.append(feature)
        # Only some draws of a hard family fail, so a neighbour in it may have passed by luck.
        if hard := next((feature for feature in self.features if feature.cause is None), None):
            del self.features[self.features.index(hard) + 1 :]

    def _simplifications(self) -> Iterator[tuple[Sketch, Feature | None]]:
        """Each is made from `self.sketch` as the ones before have left it."""
        layout, family = self.sketch.layout, self.sketch.family
        yield (
            self.sketch._replace(layout="contiguous"),
            Feature(
                "layout",
                f"It passes on contiguous arrays, and fails on the {layout} layout.",
                lambda s: s.layout != "contiguous",
            ),
        )
        if self.kind != "unreported":
            yield self.sketch._replace(family="random"), self._family_feature(family)
        if self.sketch.broadcasts and self.sketch.dimensions:
            whole = np.broadcast_shapes(*self.sketch.batches)
            yield (
                self.sketch.with_batch(whole),
                Feature("broadcast", "It passes when no operand is broadcast.", lambda s: s.broadcasts),
            )
        yield from self._batches()
        if max(map(prod, self.sketch.batches), default=0) < LONG_BATCH:
            yield from self._sizes()
            yield from self._options()

    def _family_feature(self, family: str) -> Feature:
        case = self.sketch.origin
        if family != "poisoned":
            return Feature(
                None, f"It passes on a random matrix, and fails on the {family} family.", lambda s: s.family != "random"
            )
        masks = case.op.unread(case.shapes, case.options)
        names = " or ".join(case.op.operands[place].name for place, mask in masks.items() if np.any(mask))
        whole = all(mask is True for mask in masks.values())
        what = f"It reads {names} when beta=0" if whole else f"It reads entries of {names} that it must ignore"
        return Feature("unread", f"{what}: it fails only with NaN there.", lambda s: s.family == "poisoned")

    def _batches(self) -> Iterator[tuple[Sketch, Feature | None]]:
        if self.sketch.broadcasts:
            yield self.sketch._replace(batches=tuple(tuple(min(n, 2) for n in b) for b in self.sketch.batches)), None
            return
        count = prod(self.sketch.batches[0]) if self.sketch.batches else 1
        if count == 0:
            yield self.sketch.with_batch((1,)), Feature("shape", "Only an empty batch fails.", is_empty)
        if count > 2:
            feature = Feature("batch", "It passes on a batch of 2.", lambda s: prod(s.origin.batch or s.batches[0]) > 2)
            yield self.sketch.with_batch((2,)), feature
        if self.sketch.batches and prod(self.sketch.batches[0]) == 2:
            feature = Feature("batch", "It passes on a batch of 1.", lambda s: prod(s.origin.batch or s.batches[0]) > 1)
            yield self.sketch.with_batch((1,)), feature
        if self.sketch.batches and self.sketch.batches[0] == (1,):
            yield (
                self.sketch.with_batch(()),
                Feature("batch", "It passes with no batch axis.", lambda s: any(s.batches)),
            )

    def _sizes(self) -> Iterator[tuple[Sketch, Feature | None]]:
        def square(n: int) -> Sketch:
            return self.sketch._replace(dimensions=self.scope.dimensions((n, n, n)))

        if not self.sketch.origin.shapes:
            return
        before = self.sketch.dimensions
        if before is None or 0 in before:
            words = "It passes on matrices of an ordinary shape."
            yield square(3), Feature("shape", words, lambda s: s.dimensions is None or is_empty(s))
            if self.sketch.dimensions == before:
                return
        before = self.sketch.dimensions or (0, 0, 0)
        passing = []
        for n in SIZES_TRIED[: 1 if self.kind == "crash" else None]:
            candidate = square(n)
            side = (candidate.dimensions or before)[0]
            if side > max(before) or self.sketch.dimensions != before or side in passing:
                continue
            yield candidate, None
            passing += [side] * self._passes(candidate)
        if self.sketch.dimensions == before and passing and max(passing) >= min(3, max(before)):
            large = max(before) > ROUND_SIZE
            words = f"It passes on square matrices of side {', '.join(map(str, passing))}."
            self.features.append(
                Feature("shape", words, lambda s: s.dimensions is None or max(s.dimensions) > max(passing) * large)
            )
        elif self.kind != "crash" and self.sketch.dimensions and self._passes(square(2 * ROUND_SIZE)):
            side = (square(2 * ROUND_SIZE).dimensions or before)[0]
            if not self.features:
                words = f"It passes when every side is {side}, so look at the edges of its tiles."
                self.features.append(Feature("shape", words, lambda s: True))

    def _options(self) -> Iterator[tuple[Sketch, Feature | None]]:
        case, defaults = self.sketch.origin, self.scope.defaults
        if self.sketch.family == "poisoned" and self._unread_cause() == "option":
            changeable = [name for name in case.op.options if name != "beta"]
        else:
            changeable = list(case.op.options) if case.shapes else []
        for name in changeable:
            value = self.sketch.options[name]
            others = [other for other in self.scope.samples(name, case.dtype) if other != value]
            other = defaults[name] if defaults[name] != value else next(iter(others), value)
            words = f"It fails with {name}={value!r}, and passes with {name}={other!r}."
            feature = Feature("option", words, lambda s, name=name, other=other: s.options[name] != other)  # type: ignore[misc]
            neighbour = self.sketch._replace(options={**self.sketch.options, name: other})
            if other == defaults[name]:
                yield neighbour, feature
            elif self.sketch.family != "poisoned" and self._passes(neighbour):
                self.features.append(feature)

    def _verdict(self, sketch: Sketch) -> Verdict | None:
        case = sketch.origin if sketch is self.example else sketch.case(self.scope)
        judged = self._probe(case, self.result.check) if case else []
        return next((verdict for _, operand, verdict in judged if operand == self.result.operand), None)

    def _remembered(self, sketch: Sketch) -> Verdict | None:
        key = repr(sketch[1:])
        if key not in self._seen:
            self._seen[key] = self._verdict(sketch)
        return self._seen[key]

    def _fails(self, sketch: Sketch) -> bool:
        verdict = self._remembered(sketch)
        return (
            verdict is not None
            and verdict.status == "fail"
            and kind_of(verdict.cause, verdict.message) == (self.kind, self.partial)
        )

    def _passes(self, sketch: Sketch) -> bool:
        verdict = self._remembered(sketch)
        # Only small, plain cases make the partial calls, so another may pass merely by not making them.
        makes_them = sketch[3:5] == ("random", "contiguous") and max(sketch.dimensions or (0,)) <= max(
            self.example.dimensions or (0,)
        )
        return verdict is not None and verdict.status == "pass" and (makes_them or not self.partial)


def is_empty(sketch: Sketch) -> bool:
    return any(0 in shape for shape in sketch.origin.shapes)
