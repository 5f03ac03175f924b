"""The compiler's and the linker's errors, with the user's own line first."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from workbench.core.errors import KernelError, NotEmulated
from workbench.gpu.source.preprocessing import Source
from workbench.gpu.source.tokens import Place

_LOCATED = re.compile(r"^(?P<file>.+?):(?P<line>\d+):(?:\d+:)? +(?P<text>.*)$", re.MULTILINE)
_UNDEFINED = re.compile(
    r"^(?:\S*ld\S*: )?(?:(?P<file>.+?):(?P<line>\d+):)?.*?undefined (?:reference to|symbol:) [`']?(?P<symbol>[^\n']+)",
    re.MULTILINE,
)
_UNKNOWN_NAME = re.compile(
    r"(not|been|un) ?declared|does not name|unknown type|no member|not a member|no template|no type|no arguments"
    r"|namespace.name"
)
_LIBRARY_NAME = re.compile(
    r"\b(cublas\w*|CUBLAS_\w+|cuda[A-Z]\w+|tex[123]D\w*|surf[123]D\w*|memcpy_async|__pipeline\w+|__cvta\w+)\b"
)


class ErrorMessage(NamedTuple):
    place: Place | None
    """The line in the user's files, if the compiler names one."""
    text: str


class Diagnostics:
    def __init__(self, expression: str, source: Source, stubbed_headers: Mapping[str, Place]) -> None:
        self.expression, self.source, self.stubbed_headers = expression, source, stubbed_headers

    def messages(self, log: str) -> list[ErrorMessage]:
        """Lists the errors. One inside a header is put down to the line of the user's that led there."""
        found: list[ErrorMessage] = []
        context = None
        for match in _LOCATED.finditer(log):
            place = Place(match["file"], int(match["line"])) if self.source.owns(match["file"]) else None
            if error := re.match(r"(?:fatal )?error: (.*)", match["text"]):
                found.append(ErrorMessage(place or context, error[1]))
                context = None
            elif place and match["text"].startswith("required"):  # g++ says this before the error, and clang after it
                context = context or place
            elif place and found and not found[-1].place and "requested here" in match["text"]:
                found[-1] = found[-1]._replace(place=place)
        # An unknown type in a declaration is reported only after the nonsense that g++ has made of the line.
        unknown = {one.place: one for one in reversed(found) if self.unsupported_feature(one)}
        return [unknown.get(one.place, one) for one in found]

    def unsupported_feature(self, message: ErrorMessage) -> str | None:
        """Names what the emulator lacks, if that explains this error, rather than a mistake in the source."""
        if not _UNKNOWN_NAME.search(message.text):
            return None
        if name := _LIBRARY_NAME.search(message.text.partition("did you mean")[0]):
            return name[1]
        headers = ", ".join(f"<{header}> ({place})" for header, place in self.stubbed_headers.items())
        return f"something undeclared ({message.text}), perhaps from {headers}" if headers else None

    def compile_error(self, message: ErrorMessage, log: str) -> KernelError:
        if message.place and (what := self.unsupported_feature(message)):
            return self.refusal(message.place, what)
        error = f"error: {message.text}"
        first = self._at(message.place, error) if message.place else f"{self.expression}: {error}"
        return KernelError(f"{first}\n\nThe compiler says:\n{log[:3000]}")

    def undefined(self, log: str) -> tuple[Place, str] | None:
        """Returns where the first symbol that the linker lacks is used, and its name."""
        found = _UNDEFINED.search(log)
        return found and (Place(found["file"] or self.source.name, int(found["line"] or 0)), found["symbol"])

    def link_error(self, place: Place, symbol: str) -> KernelError:
        if "grid_group" in symbol:
            return self.refusal(place, "a grid-wide sync")
        return KernelError(self._at(place, f"error: {symbol} is declared but not defined; #include its definition"))

    def refusal(self, place: Place, what: str) -> NotEmulated:
        return NotEmulated(self._at(place, f"{self.expression} cannot be emulated: it uses {what}"))

    def _at(self, place: Place, message: str) -> str:
        return f"{place}: {message}\n    {self.source.line(place)}"
