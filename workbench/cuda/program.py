"""Builds one function of a user's source for the emulator, or says why that cannot be done."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workbench.cuda.host_compiler import EXPORT
from workbench.cuda.source.declarations import Declaration, Outline, parameter_names
from workbench.cuda.source.preprocessing import Source, for_emulator
from workbench.cuda.source.rewriting import Refusal, Rewriter, function_bodies, mutable_variables
from workbench.cuda.source.tokens import Place, Tokens
from workbench.cuda.supervised_compiler import BuildFailed, supervised_compiler
from workbench.errors import KernelError, NotEmulated

ENTRY = "wb_entry"
_REQUEST = "<request>"
_MOST_ATTEMPTS = 5
_LOCATED = re.compile(r"^(.+?):(\d+):(?:\d+:)? +(.*)$", re.MULTILINE)
_UNDEFINED = re.compile(
    r"^(?:\S*ld\S*: )?(?:(.+?):(\d+):)?.*?undefined (?:reference to|symbol:) [`']?([^\n']+)", re.MULTILINE
)
_LIBRARY_NAME = re.compile(
    r"\b(cublas\w*|CUBLAS_\w+|cuda[A-Z]\w+|tex[123]D\w*|surf[123]D\w*|memcpy_async|__pipeline\w+|__cvta\w+)\b"
)
_BY_MESSAGE = {
    "grid_group": "a grid-wide sync",
    "a tile of more than one warp": "a tile of more than one warp",
}


class Diagnostic(NamedTuple):
    place: Place | None
    """In the user's files, if the compiler names a place there."""
    message: str


@dataclass(frozen=True)
class Built:
    path: Path
    text: str
    has_variables: bool


class Program:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.compiler = supervised_compiler()
        preprocessed = for_emulator(source, self.compiler)
        self.lacking = preprocessed.stood_in_for
        self.outline = Outline(Tokens(preprocessed.text))

    def function(self, expression: str, is_kernel: bool) -> Declaration:
        if not isinstance(expression, str) or not re.fullmatch(r"\s*[\w:]+\s*(<[^;{}\n]*>)?\s*", expression):
            raise ValueError(f"{expression!r} does not name a function; write it as in C++, such as 'ns::sgemm<32>'")
        name = expression.partition("<")[0].strip().rpartition("::")[2]
        named = self.outline.functions(name)
        suitable = [function for function in named if self.outline.is_kernel(function) == is_kernel]
        if suitable:
            return next((found for found in suitable if expression.startswith(found.scope + name)), suitable[0])
        if named:
            other = "is not __global__: use get_host_function" if is_kernel else "is a kernel: use get_function"
            raise ValueError(f"{name} {other}")
        if name in self.outline.tokens.words:
            self.build(name, checked=False)  # a syntax error may be hiding it
        what, known = "kernel" if is_kernel else "host function", self.names(is_kernel)
        listed = ", ".join(known if len(known) < 20 else difflib.get_close_matches(name, known, 20, 0))
        raise ValueError(f"{Path(self.source.name).name} defines no {what} {name!r}; it has {listed or 'none'}")

    def names(self, is_kernel: bool) -> list[str]:
        outline, names = self.outline, []
        for function in outline.functions():
            words = outline.words_of(function)
            suits = outline.is_kernel(function) == is_kernel and ("__device__" not in words or "__host__" in words)
            if suits and len(function.names) == 1:
                names.append(function.scope + min(function.names))
        return list(dict.fromkeys(names))

    def plain_kernels(self) -> list[str]:
        """Those that a name alone picks out: neither templates nor overloaded."""
        named = {name: self.outline.functions(name.rpartition(":")[2]) for name in self.names(is_kernel=True)}
        return [
            name
            for name, found in named.items()
            if len(found) == 1 and "template" not in self.outline.words_of(found[0])
        ]

    def variable_names(self) -> set[str]:
        outline = self.outline
        return {outline.tokens[at] for found in outline.declarations for at in mutable_variables(outline, found)}

    def parameter_names(self, function: Declaration) -> list[str]:
        return parameter_names(self.outline.tokens, function)

    def build(self, expression: str, checked: bool, is_variable: bool = False) -> Built:
        exported = f"exported_variable<decltype({expression})>" if is_variable else f"exported<&{expression}>"
        request = f'\n# 1 "{_REQUEST}"\n{EXPORT} wb_emulator::Exported {ENTRY} = wb_emulator::{exported};\n'
        words = set(re.findall(r"\w+", expression))
        dropped: set[Declaration] = set()
        refused: dict[int, Refusal] = {}
        first_failure = None
        for _ in range(_MOST_ATTEMPTS):
            kept = self.outline.needed_by(words, dropped)
            rewriter = Rewriter(self.outline, kept or self._mentioning(words), count_loops=checked)
            for body, refusal in refused.items():
                rewriter.refuse_body(body, refusal)
            text = rewriter.text() + request
            try:
                return Built(self.compiler.library(text, checked), text, rewriter.has_variables)
            except BuildFailed as failure:
                log = str(failure)
            if undefined := _UNDEFINED.search(log):
                raise self._unreachable(expression, undefined, rewriter.refusals)
            errors = self._diagnostics(log)
            first_failure = first_failure or self._compile_error(expression, errors, log)
            if not self._set_aside(errors, kept, words, dropped, refused):
                break
        assert first_failure is not None
        raise first_failure

    def _mentioning(self, words: set[str]) -> list[Declaration]:
        return self.outline.declarations if words & set(self.outline.tokens.words) else []

    def _diagnostics(self, log: str) -> list[Diagnostic]:
        """An error inside a header is put down to the line of the user's that led there."""
        found: list[Diagnostic] = []
        context = None
        for match in _LOCATED.finditer(log):
            place = Place(match[1], int(match[2])) if self.source.owns(match[1]) else None
            if error := re.match(r"(?:fatal )?error: (.*)", match[3]):
                found.append(Diagnostic(place or context, error[1]))
                context = None
            elif place and match[3].startswith("required"):
                context = context or place
            elif place and found and not found[-1].place and "requested here" in match[3]:
                found[-1] = found[-1]._replace(place=place)
        return found

    def _what_is_lacking(self, error: Diagnostic) -> str | None:
        for words, what in _BY_MESSAGE.items():
            if words in error.message:
                return what
        if re.search(r"declared|does not name|unknown type|no member|not a member|no template|no type", error.message):
            if name := _LIBRARY_NAME.search(error.message.partition("did you mean")[0]):
                return name[1]
            if self.lacking:
                headers = ", ".join(f"<{header}> ({place})" for header, place in self.lacking.items())
                return f"something undeclared ({error.message}), perhaps from {headers}"
        return None

    def _set_aside(
        self,
        errors: list[Diagnostic],
        kept: list[Declaration],
        words: set[str],
        dropped: set[Declaration],
        refused: dict[int, Refusal],
    ) -> bool:
        """Takes out what needs a library that we lack. It may be an overload or a method that is never called."""
        tokens, before = self.outline.tokens, len(dropped) + len(refused)

        def covers(span: range, place: Place) -> bool:
            first, last = tokens.places[span.start], tokens.places[span[-1]]
            return first.file == place.file and first.line <= place.line <= last.line

        for error in errors:
            if (place := error.place) is None or (what := self._what_is_lacking(error)) is None:
                continue
            for declaration in (found for found in kept if covers(found.span, place)):
                bodies = [body for body in function_bodies(tokens, declaration.span) if covers(body, place)]
                if bodies and (bodies[0].start not in refused or refused[bodies[0].start].place != place):
                    refused.setdefault(bodies[0].start, Refusal(place, what))
                elif not declaration.names & words:
                    dropped.add(declaration)
        return len(dropped) + len(refused) > before

    def _compile_error(self, expression: str, errors: list[Diagnostic], log: str) -> KernelError:
        first = next((error for error in errors if error.place), None)
        if first is None or first.place is None:
            hint = "Give a template its arguments, as in 'sgemm<32>'; an overloaded function cannot be chosen."
            return KernelError(
                f"{expression}: {errors[0].message}. {hint}" if errors and _REQUEST in log else log[:4000]
            )
        if what := self._what_is_lacking(first):
            return self._refuse(expression, Refusal(first.place, what))
        whole = f"{self.compiler.version} says:\n{log[:3000]}"
        return KernelError(f"{self._at(first.place, f'error: {first.message}')}\n\n{whole}")

    def _unreachable(self, expression: str, undefined: re.Match[str], refusals: list[Refusal]) -> KernelError:
        file, line, symbol = undefined.groups()
        if number := re.search(r"wb_emulator::refused<(\d+)>", symbol):
            return self._refuse(expression, refusals[int(number[1])])
        place = Place(file or self.source.name, int(line or 0))
        if "grid_group" in symbol:
            return self._refuse(expression, Refusal(place, _BY_MESSAGE["grid_group"]))
        return KernelError(self._at(place, f"error: {symbol} is declared but not defined; #include its definition"))

    def _refuse(self, expression: str, refusal: Refusal) -> NotEmulated:
        return NotEmulated(self._at(refusal.place, f"{expression} cannot be emulated: it uses {refusal.what}"))

    def _at(self, place: Place, message: str) -> str:
        return f"{place}: {message}\n    {self.source.line(place)}"
