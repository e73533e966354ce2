"""Writes a measurement as a network of real tensors in the Pauli basis.

A qubit's wire is a leg of length 4 that carries ``Tr(ρ P)`` for P = I, X, Y, Z. Gates and noise are
then alike, each a real transfer matrix, and a qubit that is not measured ends in its I entry.
"""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np
from qiskit.circuit import Instruction
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import PTM

from qiskit_qccnn.circuits.measurements import Measurement

_TRANSFERS: dict[str, np.ndarray] = {}


class Node(NamedTuple):
    """A tensor and its legs. A rotation's has an extra first axis over (1, cos θ, sin θ)."""

    array: np.ndarray
    legs: tuple[int, ...]
    angle: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each leg."""
        return self.array.shape[self.angle is not None :]


def to_network(measurement: Measurement, distribution: bool) -> tuple[list[Node], list[int]]:
    """The nodes of a measurement, and the open legs, which run over its outcomes or its terms."""
    names = itertools.count()
    wires = [next(names) for _ in range(measurement.num_qubits)]
    nodes = [Node(np.array([1.0, 0, 0, 1]), (wire,)) for wire in wires]
    for operation, qubits, angle in measurement.gates:
        entering = [wires[qubit] for qubit in reversed(qubits)]
        for qubit in qubits:
            wires[qubit] = next(names)
        legs = (*(wires[qubit] for qubit in reversed(qubits)), *entering)
        array = _transfer(operation) if angle is None else _rotation(operation.name)
        nodes.append(Node(array, legs, angle))
    count = len(measurement.qubits)
    open_legs = [next(names) for _ in range(count)] if distribution else [next(names)] * count
    identity = np.eye(4)[0]
    for bit, qubit in enumerate(measurement.qubits):
        pauli = np.eye(4)["IXYZ".index(measurement.bases[bit])]
        if distribution:
            array = np.array([identity + pauli, identity - pauli]) / 2
        else:
            array = np.where(measurement.strings[:, bit, None], pauli, identity)
        nodes.append(Node(array, (open_legs[bit], wires[qubit])))
    unmeasured = set(range(measurement.num_qubits)).difference(measurement.qubits)
    nodes += [Node(identity, (wires[qubit],)) for qubit in sorted(unmeasured)]
    open_legs = list(dict.fromkeys(reversed(open_legs)))
    return _prune(nodes, open_legs), open_legs


def leg_lengths(nodes: list[Node]) -> dict[int, int]:
    """The length of each leg."""
    return {leg: n for node in nodes for leg, n in zip(node.legs, node.shape, strict=True)}


def _transfer(operation: Instruction) -> np.ndarray:
    if operation.params or operation.name not in _TRANSFERS:
        matrix = PTM(operation).data.real
        array = np.where(np.abs(matrix) < 1e-15, 0, matrix).reshape([4] * 2 * operation.num_qubits)
        if operation.params:
            return array
        _TRANSFERS[operation.name] = array
    return _TRANSFERS[operation.name]


@cache
def _rotation(name: str) -> np.ndarray:
    gate = get_standard_gate_name_mapping()[name].base_class
    zero, quarter, half = (_transfer(gate(turn * np.pi / 2)).round() for turn in range(3))
    return np.array([(zero + half) / 2, (zero - half) / 2, quarter - (zero + half) / 2])


def _prune(nodes: list[Node], open_legs: list[int]) -> list[Node]:
    """Drop the Paulis that no wire can carry or no measurement can see, and legs left with one."""
    alive = {leg: np.arange(length) for leg, length in leg_lengths(nodes).items()}

    def cut(node: Node) -> np.ndarray:
        extra = [np.arange(3)] * (node.angle is not None)
        return node.array[np.ix_(*extra, *(alive[leg] for leg in node.legs))]

    for node in [*nodes, *reversed(nodes)]:
        entries = cut(node).nonzero()[node.angle is not None :]
        for leg, used in zip(node.legs, entries, strict=True):
            if leg not in open_legs:
                alive[leg] = alive[leg][np.unique(used) if used.size else [0]]
    pruned = []
    for node in nodes:
        legs = tuple(leg for leg in node.legs if len(alive[leg]) > 1 or leg in open_legs)
        shape = [3] * (node.angle is not None) + [len(alive[leg]) for leg in legs]
        pruned.append(Node(cut(node).reshape(shape), legs, node.angle))
    return pruned
