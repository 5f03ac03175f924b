"""The compiler's and the linker's complaints, with the user's own line first."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from workbench.core.errors import KernelError, NotEmulated
from workbench.gpu.source.preprocessing import Source
from workbench.gpu.source.tokens import Place

_LOCATED = re.compile(r"^(.+?):(\d+):(?:\d+:)? +(.*)$", re.MULTILINE)
_UNDEFINED = re.compile(
    r"^(?:\S*ld\S*: )?(?:(.+?):(\d+):)?.*?undefined (?:reference to|symbol:) [`']?([^\n']+)", re.MULTILINE
)
_UNKNOWN_NAME = re.compile(
    r"(not|been|un) ?declared|does not name|unknown type|no member|not a member|no template|no type|no arguments"
    r"|namespace.name"
)
_LIBRARY_NAME = re.compile(
    r"\b(cublas\w*|CUBLAS_\w+|cuda[A-Z]\w+|tex[123]D\w*|surf[123]D\w*|memcpy_async|__pipeline\w+|__cvta\w+)\b"
)


class Complaint(NamedTuple):
    place: Place | None
    """In the user's files, if the compiler names a place there."""
    message: str


class Diagnostics:
    def __init__(self, expression: str, source: Source, lacking: Mapping[str, Place]) -> None:
        self.expression, self.source, self.lacking = expression, source, lacking

    def complaints(self, log: str) -> list[Complaint]:
        """An error inside a header is put down to the line of the user's that led there."""
        found: list[Complaint] = []
        context = None
        for match in _LOCATED.finditer(log):
            place = Place(match[1], int(match[2])) if self.source.owns(match[1]) else None
            if error := re.match(r"(?:fatal )?error: (.*)", match[3]):
                found.append(Complaint(place or context, error[1]))
                context = None
            elif place and match[3].startswith("required"):  # g++ says this before the error, and clang after it
                context = context or place
            elif place and found and not found[-1].place and "requested here" in match[3]:
                found[-1] = found[-1]._replace(place=place)
        # An unknown type in a declaration is reported only after the nonsense that g++ has made of the line.
        unknown = {one.place: one for one in reversed(found) if self.what_is_lacking(one)}
        return [unknown.get(one.place, one) for one in found]

    def what_is_lacking(self, complaint: Complaint) -> str | None:
        if not _UNKNOWN_NAME.search(complaint.message):
            return None
        if name := _LIBRARY_NAME.search(complaint.message.partition("did you mean")[0]):
            return name[1]
        headers = ", ".join(f"<{header}> ({place})" for header, place in self.lacking.items())
        return f"something undeclared ({complaint.message}), perhaps from {headers}" if headers else None

    def compile_error(self, complaint: Complaint, log: str) -> KernelError:
        if complaint.place and (what := self.what_is_lacking(complaint)):
            return self.refusal(complaint.place, what)
        error = f"error: {complaint.message}"
        first = self._at(complaint.place, error) if complaint.place else f"{self.expression}: {error}"
        return KernelError(f"{first}\n\nThe compiler says:\n{log[:3000]}")

    def undefined(self, log: str) -> tuple[Place, str] | None:
        """The first symbol that the linker lacks, and where it is used."""
        found = _UNDEFINED.search(log)
        return found and (Place(found[1] or self.source.name, int(found[2] or 0)), found[3])

    def link_error(self, place: Place, symbol: str) -> KernelError:
        if "grid_group" in symbol:
            return self.refusal(place, "a grid-wide sync")
        return KernelError(self._at(place, f"error: {symbol} is declared but not defined; #include its definition"))

    def refusal(self, place: Place, what: str) -> NotEmulated:
        return NotEmulated(self._at(place, f"{self.expression} cannot be emulated: it uses {what}"))

    def _at(self, place: Place, message: str) -> str:
        return f"{place}: {message}\n    {self.source.line(place)}"
