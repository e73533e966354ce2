"""Small devices as IBM describes them, and a simulator of their circuits that shares no code with
the package's."""

import numpy as np
import rustworkx
from qiskit.quantum_info import Operator

DATE = "2026-12-01T08:00:00Z"


def make_device(name, gate, size=20, *, date=DATE, flips=0.01, dead=()):
    """A line with a branch on every sixth qubit. Each qubit misreads in a way of its own."""
    pairs = [(k - {5: 3, 0: 2}.get(k % 6, 1), k) for k in range(1, size)]
    if gate == "cz":
        pairs += [pair[::-1] for pair in pairs]
    else:  # one direction only, and not always the same
        pairs = [pair[::-1] if k % 3 else pair for k, pair in enumerate(pairs)]

    def values(**named):
        units = {"T1": "us", "T2": "us", "gate_length": "ns", "readout_length": "ns"}
        return [
            {"date": date, "name": key, "unit": units.get(key, ""), "value": value}
            for key, value in named.items()
        ]

    def calibrated(kind, qubits, error, length):
        parameters = values(gate_error=error, gate_length=length)
        return {"gate": kind, "qubits": qubits, "name": f"{kind}{qubits}", "parameters": parameters}

    qubits, gates = [], []
    for k in range(size):
        up, down = flips * (1 + k % 3), 0.4 if k in dead else flips * (2 + k % 5)
        readout = {"prob_meas1_prep0": up, "prob_meas0_prep1": down, "readout_length": 1500}
        qubits.append(values(T1=3000, T2=2000, readout_error=(up + down) / 2, **readout))
        gates += [calibrated(kind, [k], 1e-5, 30) for kind in ("sx", "x")]
        gates.append(calibrated("rz", [k], 0, 0))
    gates += [calibrated(gate, list(pair), 1e-4 * (1 + sum(pair) % 4), 70) for pair in pairs]
    common = {"backend_name": name, "backend_version": "1.0.0"}
    singles = [[k] for k in range(size)]
    configuration = common | {
        "n_qubits": size,
        "basis_gates": [gate, "rz", "sx", "x"],
        "supported_instructions": [gate, "rz", "sx", "x", "measure", "delay"],
        "gates": [
            {"name": kind, "parameters": ["θ"] * (kind == "rz"), "qasm_def": "", "coupling_map": on}
            for kind, on in [(gate, pairs), ("rz", singles), ("sx", singles), ("x", singles)]
        ],
        "coupling_map": [list(pair) for pair in pairs],
        "online_date": DATE,
        "default_rep_delay": 250.0,
        "dt": 4.0,
        "memory": True,
        **dict.fromkeys(["local", "simulator", "conditional", "open_pulse"], False),
    }
    properties = common | {
        "last_update_date": date,
        "qubits": qubits,
        "gates": gates,
        "general": [],
    }
    return configuration, properties


def steps(circuit):
    for each in circuit.data:
        if each.name != "barrier":
            yield each, [circuit.find_bit(qubit).index for qubit in each.qubits]


def why_not_native(circuit, configuration):
    for each, qubits in steps(circuit):
        if each.name not in (*configuration["basis_gates"], "measure", "delay"):
            return f"{each.name} is not a native gate"
        if max(qubits) >= configuration["n_qubits"]:
            return f"there is no qubit {max(qubits)}"
        if qubits[1:] and qubits not in configuration["coupling_map"]:
            return f"{qubits} are not coupled in that direction"
        if each.is_parameterized() and not each.params[0].is_symbol():
            return f"{each.params[0]} is not a plain parameter"
    return None


def sample(circuit, values, shots, properties, rng=None):
    """Each register's bits ``(bindings, shots, size)``, with readout errors but perfect gates.

    Without ``rng``, each outcome gets its exact share of the shots, as near as can be.
    """
    values = np.atleast_2d(values)
    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(circuit.num_qubits))
    graph.add_edges_from_no_data([tuple(qubits) for _, qubits in steps(circuit) if qubits[1:]])
    read = {each.clbits[0]: qubits[0] for each, qubits in steps(circuit) if each.name == "measure"}
    bits = {}
    for group in map(sorted, rustworkx.connected_components(graph)):
        if not set(group) & set(read.values()):
            continue
        shares = np.abs(_evolve(circuit, group, values)) ** 2
        for axis, qubit in enumerate(group, 1):
            own = {each["name"]: each["value"] for each in properties["qubits"][qubit]}
            up, down = own["prob_meas1_prep0"], own["prob_meas0_prep1"]
            shares = _apply(np.array([[1 - up, down], [up, 1 - down]]), shares, [axis])
        edges = shares.reshape(len(values), -1).cumsum(1)[:, :-1]
        even = np.broadcast_to((np.arange(shots) + 0.5) / shots, (len(values), shots))
        points = even if rng is None else rng.random(even.shape)
        codes = np.array([np.searchsorted(*pair) for pair in zip(edges, points, strict=True)])
        codes = np.random.default_rng(group[0]).permuted(codes, axis=1).astype(np.uint16)
        bits |= {q: (codes >> len(group) - 1 - k & 1).astype(bool) for k, q in enumerate(group)}
    return {r.name: np.stack([bits[read[bit]] for bit in r], -1) for r in circuit.cregs}


def _evolve(circuit, group, values):
    column = {parameter: k for k, parameter in enumerate(circuit.parameters)}
    state = np.zeros((len(values), 2 ** len(group)), complex)
    state[:, 0] = 1
    state = state.reshape(-1, *[2] * len(group))
    for each, qubits in steps(circuit):
        if qubits[0] not in group or each.name == "measure":
            continue
        axes = [1 + group.index(qubit) for qubit in reversed(qubits)]
        if each.is_parameterized():
            phase = np.exp(1j * values[:, column[each.params[0]]])
            np.moveaxis(state, axes[0], 0)[1].T[...] *= phase
        else:
            state = _apply(Operator(each.operation).data, state, axes)
    return state


def _apply(matrix, state, axes):
    count = len(axes)
    moved = np.tensordot(matrix.reshape([2] * 2 * count), state, (range(count, 2 * count), axes))
    return np.moveaxis(moved, range(count), axes)
