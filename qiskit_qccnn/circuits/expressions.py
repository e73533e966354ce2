"""Reads Qiskit's angle expressions as sums of terms."""

import ast
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from qiskit.circuit import Parameter, ParameterExpression, ParameterVector
from torch import Tensor

from qiskit_qccnn._checks import InputError

FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    name: getattr(torch, name)
    for name in "mul div pow sin cos tan asin acos atan exp log abs sign".split()
}


@dataclass(frozen=True)
class Term:
    """An input, a weight, or one of ``FUNCTIONS`` applied to sums of other terms."""

    kind: str
    index: int = 0
    operands: tuple[frozenset[tuple[Term | None, float]], ...] = ()

    @cached_property
    def parts(self) -> list[Term]:
        """The terms that the operands are made of."""
        return [term for operand in self.operands for term, _ in operand if term]

    @cached_property
    def depth(self) -> int:
        """How many functions deep the term is."""
        return max((part.depth + 1 for part in self.parts), default=0)

    @cached_property
    def sources(self) -> frozenset[str]:
        """Which of ``"input"`` and ``"weight"`` the term depends on."""
        if not self.operands:
            return frozenset([self.kind])
        return frozenset().union(*(part.sources for part in self.parts))


Sum = dict[Term | None, float]
"""The coefficient of each term; the key ``None`` holds the constant."""


def read_expressions(
    expressions: Sequence[ParameterExpression],
    inputs: Sequence[Parameter],
    weights: Sequence[Parameter],
) -> list[Sum]:
    """Write each expression as a sum of terms over ``inputs`` and ``weights``.

    An expression's printed form is its only public structure that needs no computer algebra
    system. It is parsed, never evaluated, and the parameters are renamed first, so what the user
    called them makes no difference.
    """
    leaves = [Term("input", i) for i in range(len(inputs))]
    leaves += [Term("weight", i) for i in range(len(weights))]
    aliases = ParameterVector(f"v{uuid.uuid4().hex}", len(leaves))
    alias = dict(zip([*inputs, *weights], aliases, strict=True))
    texts = [str(e.subs({p: alias[p] for p in e.parameters})) for e in expressions]
    sums = []
    for expression, text in zip(expressions, texts, strict=True):
        try:
            sums.append(_read(ast.parse(text, mode="eval").body, leaves))
        except SyntaxError:
            raise InputError(f"The gate angle {expression} is not a real expression.") from None
    return sums


def _read(node: ast.expr, leaves: list[Term]) -> Sum:
    match node:
        case ast.Constant(value=int(value) | float(value)):
            return {None: float(value)}
        case ast.Subscript(slice=ast.Constant(value=int(index))):
            return {leaves[index]: 1.0}
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return _scale(_read(operand, leaves), -1)
        case ast.Call(func=ast.Name(id="conj"), args=[operand]):
            return _read(operand, leaves)
        case ast.Call(func=ast.Name(id=name), args=[operand]) if name in FUNCTIONS:
            return _apply(name, _read(operand, leaves))
        case ast.BinOp(left=left, op=op, right=right):
            return _combine(op, _read(left, leaves), _read(right, leaves))
    raise SyntaxError(ast.dump(node))


def _combine(op: ast.operator, left: Sum, right: Sum) -> Sum:
    match op:
        case ast.Add():
            return {term: left.get(term, 0.0) + right.get(term, 0.0) for term in left | right}
        case ast.Sub():
            return _combine(ast.Add(), left, _scale(right, -1))
        case ast.Mult() if left.keys() == {None}:
            return _scale(right, left[None])
        case ast.Mult() if right.keys() == {None}:
            return _scale(left, right[None])
        case ast.Div() if right.keys() == {None}:
            return _scale(left, 1 / right[None])
        case ast.Mult():
            return _apply("mul", left, right)
        case ast.Div():
            return _apply("div", left, right)
        case ast.Pow():
            return _apply("pow", left, right)
    raise SyntaxError(ast.dump(op))


def _scale(terms: Sum, factor: float) -> Sum:
    return {term: factor * coefficient for term, coefficient in terms.items()}


def _apply(name: str, *operands: Sum) -> Sum:
    if all(operand.keys() == {None} for operand in operands):
        numbers = torch.tensor([operand[None] for operand in operands], dtype=torch.float64)
        return {None: FUNCTIONS[name](*numbers).item()}
    return {Term(name, operands=tuple(frozenset(o.items()) for o in operands)): 1.0}
