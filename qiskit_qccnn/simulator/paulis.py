"""Writes a measurement as a network of real tensors in the Pauli basis.

A qubit's wire is a leg of length 4 that carries ``Tr(ρ P)`` for P = I, X, Y, Z. Gates and noise are
then alike, each a real transfer matrix, and a qubit that is not measured ends in its I entry.
A rotation is a trigonometric polynomial in its angle, and so is a run of rotations by one angle.
"""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np
from qiskit.circuit import Instruction
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import PTM, SuperOp

from qiskit_qccnn.circuits.angles import Affine
from qiskit_qccnn.circuits.lowering import CHANNEL
from qiskit_qccnn.circuits.measurements import Measurement

MAX_DEGREE = 12
"""The most rotations that are fused into one polynomial."""

_TRANSFERS: dict[str, np.ndarray] = {}


class Node(NamedTuple):
    """A tensor. Before its legs it has an axis over the *waves* 1, cos θ, sin θ, cos 2θ, …."""

    array: np.ndarray
    legs: tuple[int, ...]
    angle: int | None = None


def to_network(
    measurement: Measurement, angles: Affine, distribution: bool
) -> tuple[list[Node], list[int], dict[int, int]]:
    """A measurement's nodes, its open legs, and the qubit of each leg that is a wire.

    The open legs run over the outcomes or the terms.
    """
    names = itertools.count()
    wires = [next(names) for _ in range(measurement.num_qubits)]
    nodes = [Node(np.array([[1.0, 0, 0, 1]]), (wire,)) for wire in wires]
    wire_qubits = {wire: qubit for qubit, wire in enumerate(wires)}
    for operation, qubits, angle in measurement.gates:
        entering = [wires[qubit] for qubit in reversed(qubits)]
        for qubit in qubits:
            wires[qubit] = next(names)
            wire_qubits[wires[qubit]] = qubit
        legs = (*(wires[qubit] for qubit in reversed(qubits)), *entering)
        if angle is None:
            nodes.append(Node(_transfer(operation)[None], legs))
        else:
            nodes.append(Node(_rotation(operation.name), legs, angles.first_equal[angle]))
    count = len(measurement.qubits)
    open_legs = [next(names) for _ in range(count)] if distribution else [next(names)] * count
    identity = np.eye(4)[0]
    for bit, qubit in enumerate(measurement.qubits):
        pauli = np.eye(4)["IXYZ".index(measurement.bases[bit])]
        if distribution:
            array = np.array([identity + pauli, identity - pauli]) / 2
        else:
            array = np.where(measurement.strings[:, bit, None], pauli, identity)
        nodes.append(Node(array[None], (open_legs[bit], wires[qubit])))
    unmeasured = set(range(measurement.num_qubits)).difference(measurement.qubits)
    nodes += [Node(identity[None], (wires[qubit],)) for qubit in sorted(unmeasured)]
    open_legs = list(dict.fromkeys(reversed(open_legs)))
    return _fuse(_prune(nodes, open_legs)), open_legs, wire_qubits


def leg_lengths(nodes: list[Node]) -> dict[int, int]:
    """The length of each leg."""
    return {
        leg: n for node in nodes for leg, n in zip(node.legs, node.array.shape[1:], strict=True)
    }


def _transfer(operation: Instruction) -> np.ndarray:
    if operation.params or operation.name not in _TRANSFERS:
        channel = SuperOp(operation.params[0]) if operation.name == CHANNEL else operation
        matrix = PTM(channel).data.real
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
        array = node.array
        for axis, leg in enumerate(node.legs, 1):
            if len(alive[leg]) < array.shape[axis]:
                array = array.take(alive[leg], axis)
        return array

    for node in [*nodes, *reversed(nodes)]:
        for leg, used in zip(node.legs, cut(node).nonzero()[1:], strict=True):
            if leg not in open_legs:
                alive[leg] = alive[leg][sorted(set(used.tolist())) or [0]]
    pruned = []
    for node in nodes:
        legs = tuple(leg for leg in node.legs if len(alive[leg]) > 1 or leg in open_legs)
        shape = len(node.array), *(len(alive[leg]) for leg in legs)
        pruned.append(Node(cut(node).reshape(shape), legs, node.angle))
    return pruned


def _fuse(nodes: list[Node]) -> list[Node]:
    """Multiply out each rotation with the ones before it that share its angle."""
    fused: dict[int, Node] = {}
    owner: dict[int, int] = {}
    for number, node in enumerate(nodes):
        for earlier in dict.fromkeys(owner[leg] for leg in node.legs if leg in owner):
            other = fused[earlier]
            if node.angle is not None and other.angle == node.angle:
                product = _multiply(other, node)
                no_larger = product.array[0].size <= max(other.array[0].size, node.array[0].size)
                if no_larger and len(product.array) <= 2 * MAX_DEGREE + 1:
                    node = product
                    del fused[earlier]
        fused[number] = node
        owner.update(dict.fromkeys(node.legs, number))
    return list(fused.values())


def _multiply(first: Node, second: Node) -> Node:
    """Contract two polynomials by doing so at enough angles, and interpolating."""
    waves, inverse = _waves(len(first.array) + len(second.array) - 1)
    axis = {leg: k for k, leg in enumerate(dict.fromkeys(first.legs + second.legs), 1)}
    legs = tuple(leg for leg in axis if (leg in first.legs) != (leg in second.legs))
    operands: list = []
    for node in first, second:
        samples = np.tensordot(waves[:, : len(node.array)], node.array, 1)
        operands += samples, [0, *(axis[leg] for leg in node.legs)]
    samples = np.einsum(*operands, [0, *(axis[leg] for leg in legs)])
    return Node(np.tensordot(inverse, samples, 1), legs, first.angle)


@cache
def _waves(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first ``count`` waves at as many evenly spread angles, and the inverse of that matrix."""
    orders, lags = wave_phases(count)
    waves = np.cos(np.outer(2 * math.pi * np.arange(count) / count, orders) - lags)
    return waves, np.linalg.inv(waves)


def wave_phases(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The orders and lags with which wave ``k`` is ``cos(orders[k] * θ - lags[k])``."""
    numbers = np.arange(count)
    return (numbers + 1) // 2, math.pi / 2 * ((numbers > 0) & (numbers % 2 == 0))
