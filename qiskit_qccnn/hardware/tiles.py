"""Tiles: separated, well-calibrated places on a chip that each run one copy of a circuit."""

import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import rustworkx
import scipy
from qiskit import transpile
from qiskit.circuit import Barrier, ParameterVector
from qiskit.transpiler import CouplingMap, PassManager

from qiskit_qccnn._checks import InputError
from qiskit_qccnn.circuits.lowering import to_circuit
from qiskit_qccnn.circuits.measurements import Measurement
from qiskit_qccnn.hardware.settings import TileRules
from qiskit_qccnn.hardware.tile import Tile
from qiskit_qccnn.noise import Snapshot
from qiskit_qccnn.noise.channels import split_native

MAX_MEASURED_QUBITS = 63
"""An outcome is stored as one 64-bit integer."""

_MAX_EMBEDDINGS, _MAX_CANDIDATES = 4000, 700

Pair = tuple[int, int]


class Chip:
    """A calibration, and the tiles that the rules allow on it."""

    def __init__(self, snapshot: Snapshot, rules: TileRules) -> None:
        self.snapshot, self.rules = snapshot, rules
        self._placed_by_passes = isinstance(rules.pass_manager, PassManager)
        limit = 1 if rules.qubits or self._placed_by_passes else rules.max_gate_error
        couplings = [each for each in snapshot.usable_couplings() if (each.error or 0) <= limit]
        self._allowed = snapshot.model_copy(update={"couplings": tuple(couplings)})
        self._layouts: dict[str, list[tuple[int, ...]]] = {}
        self._tiles: dict[tuple[str, tuple[int, ...]], Tile] = {}

    def tiles(self, measurement: Measurement) -> list[Tile]:
        """As many tiles as fit with an idle qubit between any two, the best first.

        Raises:
            InputError: If not even one fits.
        """
        if (key := digest(measurement)) not in self._layouts:
            self._layouts[key] = self._find_layouts(measurement)[: self.rules.max_tiles]
        return self.tiles_at(measurement, self._layouts[key])

    def tiles_at(self, measurement: Measurement, layouts: Sequence[Sequence[int]]) -> list[Tile]:
        """The tiles with these ``qubits``."""
        if self._placed_by_passes:  # there is one tile, wherever the pass manager puts it
            layouts = [()]
        keys = list(zip(itertools.repeat(digest(measurement)), map(tuple, layouts)))
        for key in keys:
            if key not in self._tiles:
                self._tiles[key] = Tile(measurement, self._allowed, key[1], self.rules)
        return [self._tiles[key] for key in keys]

    def _find_layouts(self, measurement: Measurement) -> list[tuple[int, ...]]:
        width, snapshot, rules = measurement.num_qubits, self.snapshot, self.rules
        smaller = "Use a smaller kernel, more groups or amplitude encoding"
        if width > len(snapshot.qubits):
            raise InputError(
                f"The filter needs {width} qubits, and {snapshot.device} has "
                f"{len(snapshot.qubits)}. {smaller}."
            )
        if len(measurement.qubits) > MAX_MEASURED_QUBITS:
            raise InputError(
                f"The filter measures {len(measurement.qubits)} qubits, and the limit on a device "
                f"is {MAX_MEASURED_QUBITS}. {smaller}."
            )
        if self._placed_by_passes:
            return [()]
        if named := rules.qubits:
            if len(named) <= max(measurement.wires):
                raise InputError(
                    f"qubits names {len(named)} qubits, but the circuit needs "
                    f"{max(measurement.wires) + 1}."
                )
            own = [named[wire] for wire in measurement.wires]
            return [(*own, *(qubit for qubit in named if qubit not in own))]
        graph = self._graph()
        largest = max(rustworkx.connected_components(graph), key=len, default=set())
        if len(largest) >= width:
            neighbours = [each.qubits for each in snapshot.couplings]
            shapes = _shapes(measurement, graph.subgraph(sorted(largest)))
            found = [(shape.total(), _arrange(shape, graph, neighbours)) for shape in shapes]
            # The error grows with the gates, and the price falls with the tiles.
            if found := [(gates, layouts) for gates, layouts in found if layouts]:
                return min(found, key=lambda each: each[0] / len(each[1]))[1]
        raise InputError(
            f"The filter needs {width} connected qubits, and {snapshot.name} has no place for them "
            f"with gate errors up to {rules.max_gate_error:g} and readout errors up to "
            f"{rules.max_readout_error:g} (at most {len(largest)} are connected). {smaller}, or "
            f"give run or predict a higher `max_gate_error` and `max_readout_error`."
        )

    def _graph(self) -> rustworkx.PyGraph:
        """The allowed qubits and couplings under their own numbers, each holding its error."""
        qubits, graph = self.snapshot.qubits, rustworkx.PyGraph(multigraph=False)
        graph.add_nodes_from([qubit.readout_error for qubit in qubits])
        graph.add_edges_from([(*each.qubits, each.error) for each in self._allowed.couplings])
        limit = self.rules.max_readout_error
        graph.remove_nodes_from(
            [k for k, qubit in enumerate(qubits) if qubit.fault or qubit.readout_error > limit]
        )
        return graph


@lru_cache(maxsize=8)
def get_chip(snapshot: Snapshot, rules: TileRules) -> Chip:
    """The one ``Chip`` for a calibration, so that its tiles are found and routed once."""
    return Chip(snapshot, rules)


def digest(measurement: Measurement) -> str:
    """Names what a measurement runs, whatever is then made of its bits."""
    column = {angle: place for place, angle in enumerate(measurement.angles)}
    gates = [
        (g.operation.name, g.qubits, column[g.angle])
        if g.angle is not None
        else (g.name, g.qubits, [f"{float(p):.9f}" for p in g.operation.params])
        for g in measurement.timed_gates
    ]
    spelt = gates, measurement.wires, measurement.qubits, measurement.bases
    return hashlib.sha256(repr(spelt).encode()).hexdigest()[:32]


def _shapes(measurement: Measurement, region: rustworkx.PyGraph) -> list[Counter[Pair]]:
    """The two-qubit gates on each pair of a tile's places: in a line, and in any better shape.

    The first places are where the measurement's qubits start.
    """
    width = measurement.num_qubits
    if width == 1:
        return [Counter()]
    angles = ParameterVector("θ", max(measurement.angles, default=-1) + 1)
    # A delay keeps gates from cancelling as a barrier does, and its length does not matter here.
    gates = [
        gate._replace(operation=Barrier(len(gate.qubits))) if gate.is_pause else gate
        for gate in measurement.timed_gates
    ]
    circuit = to_circuit(gates, width, angles)
    shapes = []
    for pairs in list(itertools.pairwise(range(width))), list(region.edge_list()):
        routed = transpile(
            circuit,
            coupling_map=CouplingMap([*pairs, *(pair[::-1] for pair in pairs)]),
            basis_gates=["rz", "sx", "x", "cz"],
            optimization_level=2,
            seed_transpiler=0,
        )
        used = [tuple(sorted(wires)) for _, wires in split_native(routed)[0] if wires[1:]]
        start = routed.layout.initial_index_layout(filter_ancillas=True)
        place = {q: k for k, q in enumerate(dict.fromkeys([*start, *itertools.chain(*used)]))}
        # Unused couplings belong to the shape too, so that a tile is in one piece.
        shape = Counter({(place[a], place[b]): 0 for a, b in pairs if {a, b} <= place.keys()})
        for a, b in used:
            shape[(place[a], place[b]) if (a, b) in pairs else (place[b], place[a])] += 1
        graph = _shape_graph(shape)
        if len(graph) == len(place) and rustworkx.is_connected(graph):
            shapes.append(shape)
    return shapes if shapes[-1].total() < shapes[0].total() else shapes[:1]


def _shape_graph(shape: Counter[Pair]) -> rustworkx.PyGraph:
    graph = rustworkx.PyGraph()
    graph.add_node(None)
    graph.extend_from_edge_list(list(shape))
    return graph


def _arrange(
    shape: Counter[Pair], graph: rustworkx.PyGraph, neighbours: list[Pair]
) -> list[tuple[int, ...]]:
    """Copies of ``shape`` in ``graph``, of which no two hold qubits that are ``neighbours``.

    Where all placements can be listed, an integer program finds the most that fit and, among such
    choices, a low total error. Otherwise it takes a sample, and then fills the space that is left.
    """
    graph, pattern = graph.copy(), _shape_graph(shape)
    chosen: list[tuple[float, tuple[int, ...]]] = []
    while True:
        matches = rustworkx.vf2_mapping(
            graph, pattern, subgraph=True, induced=False, id_order=False, call_limit=10**7
        )
        best: dict[frozenset[int], tuple[float, tuple[int, ...]]] = {}
        for match in itertools.islice(matches, _MAX_EMBEDDINGS):
            layout = tuple(sorted(match, key=match.__getitem__))
            error = sum(graph[qubit] for qubit in layout) + sum(
                count * graph.get_edge_data(layout[a], layout[b]) for (a, b), count in shape.items()
            )
            key = frozenset(layout)
            best[key] = min(best.get(key, (math.inf, ())), (error, layout))
        if not best:
            return [layout for _, layout in sorted(chosen)]
        candidates = sorted(best.values())[:: -(-len(best) // _MAX_CANDIDATES)]
        holds = np.zeros((1 + max([*graph.node_indices(), *map(max, neighbours)]), len(candidates)))
        for column, (_, layout) in enumerate(candidates):
            holds[list(layout), column] = 1
        pairs = np.array(sorted({*map(tuple, map(sorted, neighbours))}), dtype=int).reshape(-1, 2)
        errors = np.array([error for error, _ in candidates])
        taken = scipy.optimize.milp(
            errors / (errors.max() + 1e-9) / max(1, len(graph) // len(pattern)) - 1,
            integrality=np.ones(len(candidates)),
            bounds=(0, 1),
            constraints=scipy.optimize.LinearConstraint(
                np.vstack([holds, holds[pairs].max(1)]), ub=1
            ),
            options={"node_limit": 50},
        ).x
        picked = [c for c, flag in zip(candidates, taken, strict=True) if flag > 0.5]
        chosen += picked or candidates[:1]
        busy = {qubit for _, layout in chosen for qubit in layout}
        graph.remove_nodes_from(
            [*busy, *(q for pair in neighbours if busy & {*pair} for q in pair)]
        )
