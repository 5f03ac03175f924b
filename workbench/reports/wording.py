"""Numbers, counts and users' text, as every view writes them."""

import math
import re
from collections.abc import Iterable

from workbench.reports.result import Result

_TERMINAL_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# Control characters but for tab and newline, and those that reorder the text around them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Python keeps the undecodable bytes of a file name as lone surrogates, which no encoding can write.
# XML forbids the last two.
_SURROGATE = re.compile(r"[\ud800-\udfff\ufffe\uffff]")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def printable(text: str) -> str:
    """`text` without anything that a terminal would obey or an encoder refuse."""
    return _SURROGATE.sub("\ufffd", _CONTROL.sub("", _TERMINAL_SEQUENCE.sub("", text)))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4) -> str:
    """The distinct names, in their order: "a, b and c", or "a, b, c, d and 2 more"."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) > most:
        distinct[most:] = [f"{len(distinct) - most} more"]
    return " and ".join(filter(None, [", ".join(distinct[:-1]), *distinct[-1:]]))


def number(value: float) -> str:
    """The value to three significant digits, or a dash for NaN, which means that nothing was measured."""
    return "-" if math.isnan(value) else f"{value:.3g}"


def power_of_ten(exponent: int) -> str:
    return "10" + str(exponent).translate(_SUPERSCRIPTS)


def measurement(result: Result) -> str:
    return f"ratio {result.ratio:.3g}, limit {number(result.limit)}" if result.limit > 0 else ""


def outcome(result: Result) -> str:
    """The ratio, limit and resolution that a result measured, or "" if it measured none."""
    parts = ["" if math.isnan(result.ratio) else measurement(result)]
    if not math.isnan(result.resolution):
        parts.append(f"resolution {result.resolution:.1g}")
    return "; ".join(filter(None, parts))


def subject(result: Result) -> str:
    """What was judged: "forward", "gradient" or "gradient of a"."""
    return f"{result.check} of {result.operand}" if result.operand else result.check
