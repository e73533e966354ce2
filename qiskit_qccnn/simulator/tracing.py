"""Numbers that write down, as lines of CUDA C, all the arithmetic that is done with them."""

from functools import partialmethod
from typing import Any


class Symbol:
    """A variable, which a new line sets to ``formula``. Exact zeros stay plain numbers."""

    def __init__(self, lines: list[str], formula: str) -> None:
        self.lines, self.name = lines, f"v{len(lines)}"
        lines.append(f"const real {self.name} = {formula};")

    def __add__(self, other: Any) -> Any:
        return self if other == 0 else self._with("{} + {}", other)

    def __mul__(self, other: Any) -> Any:
        if other == 0:
            return 0.0
        return self if other == 1 else self._with("{} * {}", other)

    def __sub__(self, other: Any) -> Any:
        return self if other == 0 else self._with("{} - {}", other)

    def _with(self, form: str, other: Any = 0) -> "Symbol":
        return Symbol(self.lines, form.format(self.name, spelt(other)))

    __radd__, __rmul__ = __add__, __mul__
    __rsub__, __neg__ = partialmethod(_with, "{1} - {0}"), partialmethod(_with, "-{}")
    __truediv__, __gt__ = partialmethod(_with, "{} / {}"), partialmethod(_with, "{} > {}")
    __abs__ = partialmethod(_with, "fabs({})")


def spelt(number: Any) -> str:
    """A symbol or a constant, in C."""
    return number.name if isinstance(number, Symbol) else f"real({float(number)!r})"


def call(function: str, first: Any, *others: Any) -> Symbol:
    """The result of a function of CUDA's library, whose ``first`` argument is a symbol."""
    return Symbol(first.lines, f"{function}({', '.join(map(spelt, [first, *others]))})")
