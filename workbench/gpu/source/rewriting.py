"""Rewrites what is CUDA, and not C++, as calls to kernels/emulator/include/emulator/supervised.h.

Every token stays on its line, so the compiler's messages and the debug information point into the user's file.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.core.errors import KernelError
from workbench.gpu.source.declarations import ATTRIBUTES, Declaration, Outline, read_declaration
from workbench.gpu.source.tokens import Place, Tokens

_QUALIFIERS = {"__global__", "__device__", "__constant__", "__managed__"}
_NOT_A_VARIABLE = {"typedef", "using", "namespace", "template", "constexpr", "&", ":", "__shared__"}
_ASM = {"asm", "__asm", "__asm__"}
_NEEDS_A_GPU = {"wmma": "tensor cores (wmma)", "this_cluster": "thread block clusters"}


class Refusal(NamedTuple):
    place: Place
    why: str | KernelError
    """What cannot be emulated, or the error that compiling it gave."""


class Rewriter:
    def __init__(self, outline: Outline, kept: Sequence[Declaration], count_loops: bool) -> None:
        self.tokens, self.outline = outline.tokens, outline
        self.refusals: list[Refusal] = []
        self.has_variables = False
        self._edits: dict[int, str] = {}
        self._count_loops = count_loops
        self._loops: set[int] = set()
        self._refused: list[tuple[range, str]] = []
        for declaration in set(outline.declarations).difference(kept):
            self._replace(declaration.span, "")
        defined = {
            self._key(found, at) for found in kept if not self._is_extern(found) for at in self._variables(found)
        }
        for declaration in kept:
            for at in self._variables(declaration):
                if self._key(declaration, at) in defined:
                    self._share_variable(declaration, at)
            self._rewrite(declaration)

    def text(self) -> str:
        edits = dict(self._edits)
        for span, new in self._refused:
            edits |= dict.fromkeys(span, "") | {span.start: new}
        return self.tokens.render(edits)

    def refuse_body(self, body: int, refusal: Refusal) -> None:
        """Replaces a body, so that the function still takes part in overload resolution but no call to it links."""
        self._refused.append((range(body, self.tokens.partner[body] + 1), f"{{ {self._call_refused(refusal)}; }}"))

    def _call_refused(self, refusal: Refusal) -> str:
        self.refusals.append(refusal)
        return f"::wb_emulator::refused<{len(self.refusals) - 1}>()"

    def _replace(self, span: range, new: str) -> None:
        self._edits |= dict.fromkeys(span, "") | {span.start: new}

    def _surround(self, at: int, before: str = "", after: str = "") -> None:
        self._edits[at] = before + self._edits.get(at, self.tokens[at]) + after

    def _rewrite(self, declaration: Declaration) -> None:
        tokens = self.tokens
        bodies, refused = list(function_bodies(tokens, declaration.span)), set[int]()
        for at in declaration.span:
            word = tokens[at]
            if word in _QUALIFIERS:
                self._edits[at] = self._edits.get(at, word).replace(word, "")
                if (body := _body_after(tokens, at)) is not None:
                    self._instrument(at, body)
            elif word == "__launch_bounds__" and tokens[at + 1] == "(":
                self._replace(range(at, tokens.after(at + 1)), "")
            elif word == "__shared__":
                self._shared(at, declaration.span, in_function=any(at in body for body in bodies))
            elif _begins_launch(tokens, at):
                self._launch(at)
            elif word in _ASM:
                self._asm(at)
            elif word in _NEEDS_A_GPU:
                for start in {body.start for body in bodies if at in body} - refused:
                    refused.add(start)
                    self.refuse_body(start, Refusal(tokens.places[at], _NEEDS_A_GPU[word]))

    def _asm(self, at: int) -> None:
        tokens = self.tokens
        opening = next((k for k in range(at, at + 4) if tokens[k] == "("), None)
        if opening is not None:
            is_empty = tokens[opening + 1] == '""' and not tokens[opening + 2].startswith('"')
            call = "(void)0" if is_empty else self._call_refused(Refusal(tokens.places[at], "inline PTX (asm)"))
            self._replace(range(at, tokens.after(opening)), call)

    def _instrument(self, qualifier: int, body: int) -> None:
        tokens = self.tokens
        head = range(_statement_start(tokens, qualifier), body)
        if tokens[qualifier] == "__global__":
            bounds = [
                tokens.spelled(range(at + 1, tokens.after(at + 1))) for at in head if tokens[at] == "__launch_bounds__"
            ]
            self._surround(body, after=f" ::wb_emulator::enter_kernel{bounds[0] if bounds else '()'};")
            end = tokens.partner[body]
            if tokens[end - 2] == "return" and tokens[end - 3] in (";", "{", "}"):  # a last `return;` is no early one
                end -= 2
            self._surround(end, before="::wb_emulator::reach_kernel_end(); ")
        if "__host__" not in tokens.words[head.start : body]:
            for at in range(body, tokens.partner[body]):
                if _begins_launch(tokens, at):
                    self.refuse_body(body, Refusal(tokens.places[at], "a launch from within a kernel"))
                    break
        if self._count_loops and "constexpr" not in tokens.words[head.start : body]:
            for at in range(body, tokens.partner[body]):
                if tokens[at] in ("for", "while", "do") and at not in self._loops:
                    self._loop(at)

    def _loop(self, at: int) -> None:
        """Counts a loop's turns. Both additions precede a statement, so neither needs to know where that ends."""
        tokens = self.tokens
        self._loops.add(at)
        if tokens[at] == "do":
            self._loops.add(_statement_end(tokens, at + 1))
        elif tokens[at + 1] != "(":
            return
        self._surround(at, before="if (::wb_emulator::Loop wb_loop; false) ; else ")
        self._surround(at if tokens[at] == "do" else tokens.partner[at + 1], after=" if (wb_loop.turn()) ; else ")

    def _shared(self, at: int, within: range, in_function: bool) -> None:
        """`__shared__ T a[N];` names the type `T[N]`, and binds `a` to memory that the supervisor gives."""
        tokens = self.tokens
        declaration = read_declaration(tokens, max(_statement_start(tokens, at), within.start), within.stop)
        if not declaration.declarators or "=" in self.outline.words_of(declaration):
            raise KernelError(f"{tokens.places[at]}: error: __shared__ needs a named variable with no initialiser")
        is_dynamic = self._is_extern(declaration)
        for k in tokens.outermost(declaration.span.start, declaration.span.stop):
            if tokens[k] in ATTRIBUTES:
                self._replace(range(k, tokens.after(k + 1)), "")
            elif tokens[k] in ("extern", "static", "__shared__", "__device__"):
                self._edits[k] = ""
        self._surround(declaration.span.start, before="typedef ")
        for declarator in declaration.declarators:
            name, kind = tokens[declarator], f"wb_shared_{declarator}"
            self._edits[declarator] = kind
            provide = "dynamic_shared" if is_dynamic else "new_shared"
            memory = f'::wb_emulator::{provide}("{name}", ::wb_emulator::LayoutOf<{kind}>::value)'
            binding = f" static {kind}& {name} = *({kind}*){memory};"
            if in_function:
                binding += f" {memory};" if is_dynamic else f" ::wb_emulator::use_shared(&{name});"
            self._surround(declaration.span[-1], after=binding)

    def _launch(self, at: int) -> None:
        """`k<<<how>>>(a, b)` becomes `launch("k", {how}, [&](auto&... all) { k(all...); }, a, b)`."""
        tokens = self.tokens
        close = at + 2
        while tokens.words[close : close + 4] != [">", ">", ">", "("]:
            if tokens[close] in ("", ";"):
                raise KernelError(f"{tokens.places[at]}: error: this <<< has no >>>(…)")
            close = tokens.partner[close] + 1 if tokens[close] in ("(", "[", "{") else close + 1
        callee, opening = range(_callee_start(tokens, at), at), close + 3
        kernel, arguments = tokens.spelled(callee), tokens.split_at_commas(opening + 1, tokens.partner[opening])
        # These have no type of their own, and so must stay in the call itself.
        untyped = [span for span in arguments if tokens.spelled(span) in ("0", "__null") or tokens[span.start] == "{"]
        declared, passed = "auto&... wb_all", "wb_all..."
        if untyped:
            declared = ", ".join(f"auto& wb_{span.start}" for span in arguments)
            passed = ", ".join(tokens.spelled(span) if span in untyped else f"wb_{span.start}" for span in arguments)
            for span in untyped:
                self._replace(span, "0")
        name = kernel.replace("\\", "\\\\").replace('"', '\\"')
        self._replace(range(callee.start, at + 2), f'::wb_emulator::launch("{name}", ::wb_emulator::Launch(')
        self._replace(
            range(close, opening + 1), f"), [&]({declared}) {{ {kernel}({passed}); }}{', ' * bool(arguments)}"
        )

    def _is_extern(self, declaration: Declaration) -> bool:
        return "extern" in self.outline.words_of(declaration)

    def _key(self, declaration: Declaration, declarator: int) -> str:
        return declaration.scope + self.tokens[declarator]

    def _variables(self, declaration: Declaration) -> list[int]:
        return shareable_variables(self.outline, declaration)

    def _share_variable(self, declaration: Declaration, declarator: int) -> None:
        """Each function is a library of its own, so a global becomes a reference to the module's one copy."""
        name = self.tokens[declarator]
        if self._is_extern(declaration):
            self._edits[declarator] = f"(&{name})"
            return
        self.has_variables = True
        initial = self._edits[declarator] = f"wb_initial_{name}"
        constant = str("__constant__" in self.outline.words_of(declaration)).lower()
        storage = f'::wb_emulator::variable("{self._key(declaration, declarator)}", {initial}, {constant})'
        self._surround(declaration.span[-1], after=f" decltype({initial})& {name} = {storage};")


def shareable_variables(outline: Outline, declaration: Declaration) -> list[int]:
    """Returns the tokens that name global variables here, of which a module's functions must share one copy."""
    tokens, words = outline.tokens, outline.words_of(declaration)
    if declaration.parameters is not None or words & _NOT_A_VARIABLE:
        return []
    found = []
    for declarator in declaration.declarators:
        marks = [tokens[at] for at in declaration.head if at < declarator and tokens[at] in ("const", "*")]
        # A constant may be needed at compile time, but an array of them cannot be, and is worth guarding.
        is_table = tokens[declarator + 1] == "[" and bool(words & _QUALIFIERS)
        if (marks[-1:] != ["const"] or is_table) and tokens[declarator - 1] != "::":
            found.append(declarator)
    return found


def variable_names(outline: Outline, among: Sequence[Declaration]) -> list[str]:
    names = [found.scope + outline.tokens[at] for found in among for at in shareable_variables(outline, found)]
    return list(dict.fromkeys(names))


def function_bodies(tokens: Tokens, span: range) -> Iterator[range]:
    """Yields the outermost function bodies: a function's own, or those of a class's methods."""
    at = span.start
    while at < span.stop:
        before = at - 1
        while tokens[before] in ("const", "noexcept", "override", "final", "volatile"):
            before -= 1
        if tokens[at] == "{" and tokens[before] == ")" and tokens[tokens.partner[before] - 1] not in ATTRIBUTES:
            yield range(at, tokens.after(at))
            at = tokens.partner[at]
        elif tokens[at] in ("__device__", "__global__") and (body := _body_after(tokens, at)) is not None:
            yield range(body, tokens.after(body))
            at = tokens.partner[body]
        at += 1


def _begins_launch(tokens: Tokens, at: int) -> bool:
    return tokens[at] == "<<" and tokens[at + 1] == "<" and tokens[at - 1] != "operator"


def _body_after(tokens: Tokens, qualifier: int) -> int | None:
    return read_declaration(tokens, qualifier, len(tokens.words)).body


def _statement_start(tokens: Tokens, at: int) -> int:
    while tokens[at - 1] not in ("", ";", "{", "}", ":"):
        at = tokens.partner[at - 1] if tokens[at - 1] in (")", "]") else at - 1
    return at


def _statement_end(tokens: Tokens, at: int) -> int:
    """Returns the token after the statement that begins here."""
    word = tokens[at]
    if word == "{":
        return tokens.after(at)
    if word == "do":
        return _statement_end(tokens, _statement_end(tokens, at + 1))
    if word in ("if", "for", "while", "switch"):
        end = _statement_end(tokens, tokens.after(at + 1 + (tokens[at + 1] == "constexpr")))
        return _statement_end(tokens, end + 1) if word == "if" and tokens[end] == "else" else end
    while tokens[at] not in ("", ";"):
        at = tokens.after(at)
    return at + 1


def _callee_start(tokens: Tokens, end: int) -> int:
    at = end - 1
    while at > 0:
        if tokens[at] == ">":
            depth = 1
            while depth and at > 0:
                at = tokens.partner[at - 1] if tokens[at - 1] in (")", "]") else at - 1
                depth += (tokens[at] == ">") - (tokens[at] == "<")
            at -= 1
        elif tokens[at] == "]":
            at = tokens.partner[at] - 1
        elif tokens[at] == ")":
            return tokens.partner[at]
        elif tokens[at - 1] in ("::", ".", "->"):
            if tokens[at - 2] in ("else", "return") or not (
                tokens[at - 2].isidentifier() or tokens[at - 2] in (">", "]")
            ):
                return at - 1
            at -= 2
        else:
            break
    return at
