"""Works out which block of an ``if_test`` or a ``switch`` runs for given measured bits."""

import operator
from collections.abc import Callable, Mapping

from qiskit.circuit import CASE_DEFAULT, Clbit, IfElseOp, SwitchCaseOp
from qiskit.circuit.classical import expr, types

from qiskit_qccnn._checks import InputError

_BINARY: dict[str, Callable[[int, int], int]] = {
    "BIT_AND": operator.and_,
    "BIT_OR": operator.or_,
    "BIT_XOR": operator.xor,
    "LOGIC_AND": operator.and_,
    "LOGIC_OR": operator.or_,
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
}


def tested_bits(branch: IfElseOp | SwitchCaseOp) -> list[Clbit]:
    """The bits on which it depends which block runs."""
    bits: list[Clbit] = []
    for variable in expr.iter_vars(_tested(branch)):
        if variable.standalone:
            raise InputError(
                f"The circuit's '{branch.name}' tests the variable {variable.name}. Test measured "
                f"bits or registers instead."
            )
        bits += [variable.var] if isinstance(variable.var, Clbit) else variable.var
    return bits


def chosen_block(branch: IfElseOp | SwitchCaseOp, bits: Mapping[Clbit, int]) -> int | None:
    """The index of the block that runs when the ``tested_bits`` have these values, if any does."""
    value = _evaluate(_tested(branch), bits)
    if isinstance(branch, IfElseOp):
        return 0 if value else 1
    for index, (labels, _) in enumerate(branch.cases_specifier()):
        if value in labels or CASE_DEFAULT in labels:
            return index
    return None


def _tested(branch: IfElseOp | SwitchCaseOp) -> expr.Expr:
    if isinstance(branch, SwitchCaseOp):
        return expr.lift(branch.target)
    if isinstance(branch.condition, tuple):
        return expr.lift_legacy_condition(branch.condition)
    return branch.condition


def _evaluate(node: expr.Expr, bits: Mapping[Clbit, int]) -> int:
    width = node.type.width if isinstance(node.type, types.Uint) else 1
    match node:
        case expr.Value():
            return node.value
        case expr.Var(var=Clbit()):
            return bits[node.var]
        case expr.Var():
            return sum(bits[bit] << place for place, bit in enumerate(node.var))
        case expr.Index():
            return (_evaluate(node.target, bits) >> _evaluate(node.index, bits)) & 1
        case expr.Cast(type=types.Bool()):
            return bool(_evaluate(node.operand, bits))
        case expr.Cast(type=types.Uint()):
            return int(_evaluate(node.operand, bits)) % 2**width
        case expr.Unary(op=expr.Unary.Op.BIT_NOT | expr.Unary.Op.LOGIC_NOT):
            return 2**width - 1 - _evaluate(node.operand, bits)
        case expr.Binary() if node.op.name in _BINARY:
            return _BINARY[node.op.name](_evaluate(node.left, bits), _evaluate(node.right, bits))
    name = node.op.name.lower() if hasattr(node, "op") else type(node).__name__.lower()
    raise InputError(
        f"A condition of the circuit uses '{name}'. Write it with comparisons, and with 'and', "
        f"'or', 'xor' and 'not' on measured bits."
    )
