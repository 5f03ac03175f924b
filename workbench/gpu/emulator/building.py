"""Builds one function of a user's source for the emulator, or says why that cannot be done."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.core.errors import KernelError, NotEmulated
from workbench.gpu.emulator.compiler import EXPORT, shared_compiler
from workbench.gpu.emulator.diagnostics import Diagnostics, ErrorMessage
from workbench.gpu.program import Program
from workbench.gpu.source.declarations import Declaration
from workbench.gpu.source.request import NoSuchFunction, Request, request_for
from workbench.gpu.source.rewriting import Refusal, Rewriter, function_bodies
from workbench.gpu.source.tokens import Place
from workbench.host.compiler import LONGEST_LOG, CompilerFailed

ENTRY = "wb_entry"
_MOST_ATTEMPTS = 6


@dataclass(frozen=True)
class Built:
    path: Path
    text: str
    """The rewritten source that was compiled."""
    has_variables: bool


def find_function(program: Program, expression: str, is_kernel: bool) -> Request:
    """Finds the function that `expression` names, or raises the syntax error that hides it: a missing `;` can."""
    try:
        return request_for(program.outline, expression, is_kernel)
    except NoSuchFunction:
        tokens, name = program.outline.tokens, re.split(r"[<(]", expression)[0].rpartition(":")[2].strip()
        around = [found for found in program.outline.declarations if any(tokens[at] == name for at in found.head)]
        if around:
            words = {name}.union(*(found.names for found in around))
            _Build(program, expression, words, around).run("", checked=False)
        raise


def build_function(program: Program, request: Request, checked: bool) -> Built:
    export = f"{request.preamble}\n{EXPORT} wb_emulator::Exported {ENTRY} = wb_emulator::exported<{request.pointer}>;"
    build = _Build(program, request.expression, request.words, [request.function], request.host_overloads)
    return build.run(export, checked)


def build_variable(program: Program, name: str) -> Built:
    export = f"{EXPORT} wb_emulator::Exported {ENTRY} = wb_emulator::exported_variable<decltype({name})>;"
    return _Build(program, name, set(name.split("::")), []).run(export, checked=False)


class _Build:
    """Compiles the declarations that `words` lead to, leaving out those that fail and are not needed.

    A name may lead to an overload or a method that is never called. So a function that does not compile is given a
    body that cannot be linked, and its error is raised only if the linker finds that it is needed.
    """

    def __init__(
        self,
        program: Program,
        title: str,
        words: set[str],
        wanted: Sequence[Declaration],
        host_overloads: Sequence[Declaration] = (),
    ) -> None:
        self.program, self.tokens, self.words, self.wanted = program, program.outline.tokens, words, wanted
        self.diagnostics = Diagnostics(title, program.source, program.stubbed_headers)
        self.dropped = set(host_overloads)
        self.broken: dict[int, Refusal] = {}
        """The functions that did not compile, by the token that opens the body."""

    def run(self, export: str, checked: bool) -> Built:
        outline, compiler, errors = self.program.outline, shared_compiler(self.program.cxx), []
        for _ in range(_MOST_ATTEMPTS):
            kept = outline.needed_by(self.words, self.dropped)
            # A counted loop lets other threads run, which one that spins on a flag needs.
            spins = any(self.tokens[at] == "volatile" for declaration in kept for at in declaration.span)
            rewriter = Rewriter(outline, kept, count_loops=checked or spins)
            for body, refusal in self.broken.items():
                if any(body in declaration.span for declaration in kept):
                    rewriter.refuse_body(body, refusal)
            text = f'{rewriter.text()}\n# 1 "<request>"\n{export}\n'
            try:
                return Built(compiler.supervised_library(text, checked), text, rewriter.has_variables)
            except CompilerFailed as failure:
                log = str(failure)
            if undefined := self.diagnostics.undefined(log):
                raise self._link_error(*undefined, rewriter.refusals)
            messages = self.diagnostics.messages(log)
            if not messages:
                raise KernelError(log[:LONGEST_LOG])
            errors.append(
                self.diagnostics.compile_error(next((one for one in messages if one.place), messages[0]), log)
            )
            before, already_broken = len(self.dropped) + len(self.broken), set(self.broken)
            for message in messages:
                self._leave_out(message, kept, already_broken, log)
            if len(self.dropped) + len(self.broken) == before or self._is_wanted(messages[0].place):
                break
        raise next((error for error in errors if not isinstance(error, NotEmulated)), errors[-1])

    def _covers(self, span: range, place: Place) -> bool:
        first, last = self.tokens.places[span.start], self.tokens.places[span[-1]]
        return first.file == place.file and first.line <= place.line <= last.line

    def _is_wanted(self, place: Place | None) -> bool:
        return place is not None and any(self._covers(declaration.span, place) for declaration in self.wanted)

    def _leave_out(self, message: ErrorMessage, kept: list[Declaration], already_broken: set[int], log: str) -> None:
        if (place := message.place) is None:
            return
        for declaration in (found for found in kept if self._covers(found.span, place)):
            bodies = [
                body.start for body in function_bodies(self.tokens, declaration.span) if self._covers(body, place)
            ]
            if bodies and bodies[0] not in already_broken:
                self.broken.setdefault(bodies[0], Refusal(place, self.diagnostics.compile_error(message, log)))
            # Without it another overload might be chosen, so only one whose types do not exist here may go.
            elif declaration not in self.wanted and self.diagnostics.unsupported_feature(message):
                self.dropped.add(declaration)

    def _link_error(self, place: Place, symbol: str, refusals: list[Refusal]) -> KernelError:
        if not (number := re.search(r"wb_emulator::refused<(\d+)>", symbol)):
            return self.diagnostics.link_error(place, symbol)
        place, why = refusals[int(number[1])]
        return why if isinstance(why, KernelError) else self.diagnostics.refusal(place, why)
