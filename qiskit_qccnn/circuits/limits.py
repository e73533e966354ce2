"""How large a filter may be. The limits are checked before the memory is taken."""

from qiskit_qccnn._checks import InputError

MAX_GATES = 2**16
"""The most rotations, CNOTs and other one-qubit gates that a filter may come to."""

MAX_ANGLE_TABLE = 2**25
"""The most gate angles times terms. The map from terms to angles is a table of this size."""

_REMEDY = "Use fewer `layers` or `ansatz_reps`, a smaller kernel, or an encoding with fewer gates."


def check_gates(count: int) -> None:
    """Refuse a circuit that is known to have at least ``count`` gates, if that is too many."""
    if count > MAX_GATES:
        raise InputError(
            f"The circuit is too large: it has {count:,} gates or more, and the limit is "
            f"{MAX_GATES:,}. {_REMEDY}"
        )


def check_angle_table(angles: int, terms: int) -> None:
    """Refuse a circuit with too many angles for the inputs, weights and functions they hold."""
    if angles * terms > MAX_ANGLE_TABLE:
        raise InputError(
            f"The circuit is too large: {angles:,} gate angles or more depend on {terms:,} values, "
            f"and the limit on their product is {MAX_ANGLE_TABLE:,}. {_REMEDY}"
        )
