"""Which of a function's leaves `gradcheck` checks, and what it says of the others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.checks.derivatives.arguments import CALL, is_floating
from workbench.checks.derivatives.subject import Dependence, Subject
from workbench.checks.symptoms import Raised
from workbench.core.arguments import integer, listed
from workbench.reports import wording


class Selection(NamedTuple):
    places: list[int]
    unchecked: dict[str, str]
    """What could carry a gradient and is not checked, each with the reason."""
    notes: list[str]


def select(subject: Subject, wrt: Any, modes: Sequence[str]) -> Selection:
    """With `wrt`, the user has said what matters, and nothing else is asked about. Sets `subject.silent`."""
    leaves, unchecked, notes = subject.leaves, {}, list[str]()
    has_rules = subject.vjp is not None or subject.jvp is not None
    if wrt is not None:
        places = named_places(subject, wrt, "wrt")
        if has_rules and (own := [leaves[place].name for place in places if leaves[place].owner is None]):
            raise ValueError(f"wrt names {own[0]}, which is no input, so your rule gives no derivative for it")
    else:
        unchecked = {leaf.name: leaf.obstacle for leaf in leaves if leaf.obstacle} | subject.captured.unreachable
        floating = [place for place, x in enumerate(subject.inputs) if is_floating(x)]
        places = [place for place in floating if not leaves[place].is_constant]
        if not places and not unchecked:
            raise ValueError(f"no input is a floating-point array, so there is no gradient to check: call {CALL}")
        places = [place for place in places if not leaves[place].is_number] or places
        numbers = [leaves[place].name for place in floating if leaves[place].is_number and place not in places]
        for names, kind in (
            (numbers, "a Python number beside arrays"),
            (subject.captured.frozen, "frozen, or no argument of f"),
        ):
            notes += [f"Taken as constant, being {kind}: {wording.listed(names)}."] * bool(names)
        if has_rules:
            reason = (
                "it is no input, so your rule gives no derivative for it; pass it as one, or name the others in wrt="
            )
            unchecked |= {leaves[place].name: reason for place in places if leaves[place].owner is None}
            places = [place for place in places if leaves[place].owner is not None]
            declined = subject.declined_by_vjp(tuple(place in places for place in range(len(leaves))))
            reason = "your vjp gives None for it; if it is a constant, name the others in wrt="
            unchecked |= {leaves[place].name: reason for place in declined}
            places = [place for place in places if place not in declined]
    uses_autodiff = subject.vjp is None and ("reverse" in modes or subject.jvp is None)
    if uses_autodiff and subject.library.marks_arrays and places:
        optional = [place for place in places if leaves[place].is_tracked is False and wrt is None]
        places = _followed_by_autodiff(subject, places, optional, notes)
    elif uses_autodiff and places and wrt is None and sum(map(is_floating, subject.forward(subject.inputs))) > 1:
        _silence(subject, subject.followed_outputs([place in places for place in range(len(leaves))]) or [], notes)
    return Selection(places, unchecked, notes)


def _followed_by_autodiff(subject: Subject, places: list[int], optional: list[int], notes: list[str]) -> list[int]:
    """An input that does not ask for a gradient, and for which none comes back, is a constant."""

    def ask(asked: list[int]) -> Dependence | Raised:
        try:
            return subject.dependence([place in asked for place in range(len(subject.leaves))])
        except Exception as error:
            return Raised.of(error)

    found, refused = ask(places), {}
    if isinstance(found, Raised) and optional:
        required = [place for place in places if place not in optional]
        refused = {place: answer for place in optional if isinstance(answer := ask([*required, place]), Raised)}
        rest = [place for place in places if place not in refused]
        found = ask(rest) if rest else found
    if isinstance(found, Raised):
        return places  # the check will meet the same exception, and report it
    for place in optional:
        if place in refused or not found.inputs[place]:
            why = f"asked for one, {refused[place]}" if place in refused else "none comes back"
            notes.append(f"{subject.leaves[place].name} is a constant: it does not require a gradient, and {why}.")
            places = [other for other in places if other != place]
    _silence(subject, found.outputs, notes)
    return places


def _silence(subject: Subject, followed: list[bool], notes: list[str]) -> None:
    """If autodiff follows no output at all, the gradient is zero, and that is for the check to judge."""
    if any(followed):
        outputs = subject.forward(subject.inputs)
        subject.silent = {place for place, y in enumerate(outputs) if is_floating(y) and not followed[place]}
        notes += [f"Output {place} is not differentiable, so it got no cotangent." for place in sorted(subject.silent)]


def named_places(subject: Subject, names: Any, role: str) -> list[int]:
    """The floating leaves of the inputs at these places, or with these names."""
    places, count = [], max((leaf.owner or 0 for leaf in subject.leaves), default=0) + 1
    for item in listed(role, names) or []:
        if not isinstance(item, str):
            item = integer(f"each place in {role}", item)
            item += count * (item < 0)
        named = [
            place
            for place, (leaf, x) in enumerate(zip(subject.leaves, subject.inputs, strict=True))
            if is_floating(x) and not leaf.is_constant and item in (leaf.owner, leaf.name)
        ]
        if not named:
            raise ValueError(f"{role} names input {item}, which is not one of the floating-point inputs")
        places += named
    return sorted(set(places))
