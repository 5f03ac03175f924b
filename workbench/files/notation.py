"""Numbers as tables spell them: decimal commas, thousands separators, and complex numbers."""

import re

from workbench.files.reading import FormatError, quoted, real_number

_UNSIGNED = r"(?:(?:\d+\.?\d*|\.\d+)(?:[edq][+-]?\d+)?|inf(?:inity)?|nan)"
_COMPLEX = re.compile(
    rf"(?:(?P<real>[+-]?{_UNSIGNED})\s*(?=[+-]))?(?P<sign>\+-|[+-]?)\s*(?P<imaginary>{_UNSIGNED})?\s*\*?(?:[ij]|im)",
    re.IGNORECASE | re.ASCII,
)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:[,'’\xa0\u202f]\d{3})+(?:\.\d+)?"),
    # A plain space is a thousands separator only before a decimal comma: otherwise it may part two numbers.
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:(?:[.'’\xa0\u202f]\d{3})+(?:,\d+)?|(?: \d{3})+,\d+)"),
}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""A number such as 1.234, which is a thousand times more in one country than in another."""
_STRAY_COMMA = re.compile(r",(?!\d)")
NAMES = {".": "point", ",": "comma"}


def read_as(cell: str, decimal: str, line: int | None = None) -> float | complex | None:
    """The cell's value if `decimal` is the decimal mark, or None if it has none."""
    cell = cell.replace("−", "-")
    if _GROUPED[decimal].fullmatch(cell):
        cell = re.sub(rf"[^\d+{decimal}-]", "", cell)
    if decimal == ",":
        if "." in cell or _STRAY_COMMA.search(cell):
            return None
        cell = cell.replace(",", ".")
    value = real_number(cell, line)
    return _complex_number(cell, line) if value is None else value


def _complex_number(cell: str, line: int | None) -> complex | None:
    parts = _COMPLEX.fullmatch(cell[1:-1].strip() if cell.startswith("(") and cell.endswith(")") else cell)
    # A lone i or j is a label.
    if parts is None or not (parts["real"] or parts["imaginary"] or parts["sign"]):
        return None
    real, imaginary = real_number(parts["real"] or "0", line), real_number(parts["imaginary"] or "1", line)
    if real is None or imaginary is None:
        return None
    return complex(real, -imaginary if "-" in parts["sign"] else imaginary)


def is_number(cell: str) -> bool:
    try:
        return any(read_as(cell, decimal) is not None for decimal in NAMES)
    except FormatError:  # too large, which is said when its line is read
        return True


class Notation:
    """Reads the cells of one file, and holds them all to one decimal mark."""

    def __init__(self, decimal: str | None, usual: str | None) -> None:
        """`usual` is the mark that goes with the file's delimiter, if one does."""
        self.given, self.usual = decimal, usual
        self.first: dict[str, tuple[str, int]] = {}
        """For each mark, the first cell that was read with it, and its line."""
        self.certain = False

    def read(self, cell: str, line: int) -> float | complex | None:
        if self.given:
            return read_as(cell, self.given, line)
        if "," not in cell and "." not in cell:
            return read_as(cell, ".", line)
        # The decimal mark comes last; but a mark that is repeated, as in 1,234,567, parts thousands.
        for decimal in ",." if cell.rfind(",") > cell.rfind(".") else ".,":
            if (value := read_as(cell, decimal, line)) is not None:
                self._note(decimal, cell, line)
                return value
        return None

    def _note(self, decimal: str, cell: str, line: int) -> None:
        self.first.setdefault(decimal, (cell, line))
        self.certain = self.certain or not _AMBIGUOUS.fullmatch(cell.replace("−", "-"))
        if len(self.first) > 1:
            other, place = self.first["." if decimal == "," else ","]
            raise FormatError(
                f"{quoted(cell)} and {quoted(other)} on line {place} disagree about the decimal mark. "
                "Write both alike, or give load_matrix decimal='.' or decimal=','",
                line,
            )

    def check_settled(self) -> None:
        for decimal, (cell, line) in self.first.items():
            if not self.certain and decimal != self.usual:
                raise FormatError(
                    f"the {NAMES[decimal]} in {quoted(cell)} may be a decimal mark or part thousands, and no other "
                    "number settles it. Write it with a fourth decimal, or give load_matrix decimal='.' or decimal=','",
                    line,
                )
