"""Small devices as IBM describes them, and a simulator of their circuits that shares no code with
the package's."""

import numpy as np
import rustworkx
from qiskit.quantum_info import Operator, Pauli

DATE = "2026-12-01T08:00:00Z"


def make_device(name, gate, size=20, *, date=DATE, flips=0.01, dead=(), delay=250.0):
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

    # As at IBM, only the devices with CZ have fractional gates.
    pulses = ["sx", "x", "rx"] if gate == "cz" else ["sx", "x"]
    couplers = [gate, "rzz"] if gate == "cz" else [gate]
    qubits, gates = [], []
    for k in range(size):
        up, down = flips * (1 + k % 3), 0.4 if k in dead else flips * (2 + k % 5)
        readout = {"prob_meas1_prep0": up, "prob_meas0_prep1": down, "readout_length": 1500}
        qubits.append(values(T1=3000, T2=2000, readout_error=(up + down) / 2, **readout))
        gates += [calibrated(kind, [k], 1e-5, 30) for kind in pulses]
        gates.append(calibrated("rz", [k], 0, 0))
    for kind in couplers:
        gates += [calibrated(kind, list(pair), 1e-4 * (1 + sum(pair) % 4), 70) for pair in pairs]
    common = {"backend_name": name, "backend_version": "1.0.0"}
    singles = [[k] for k in range(size)]
    configuration = common | {
        "n_qubits": size,
        "basis_gates": [*couplers, "rz", *pulses],
        "supported_instructions": [*couplers, "rz", *pulses, "measure", "delay"],
        "gates": [
            {
                "name": kind,
                "parameters": ["θ"] if kind in ("rz", "rx", "rzz") else [],
                "qasm_def": "",
                "coupling_map": pairs if kind in couplers else singles,
            }
            for kind in [*couplers, "rz", *pulses]
        ],
        "coupling_map": [list(pair) for pair in pairs],
        "online_date": DATE,
        "default_rep_delay": delay,
        "dynamic_reprate_enabled": True,
        "rep_delay_range": [0.0, 2000.0],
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


def shot_seconds(circuit, configuration):
    """How long the circuit's longest path takes."""
    nanoseconds = {"rz": 0, "sx": 30, "x": 30, "rx": 30, "measure": 1500}
    ends = np.zeros(circuit.num_qubits)
    for each, qubits in steps(circuit):
        own = each.params[0] * configuration["dt"] if each.name == "delay" else None
        ends[qubits] = ends[qubits].max() + (nanoseconds.get(each.name, 70) if own is None else own)
    return 1e-9 * ends.max()


def most_instructions(circuit):
    """The control instructions of the busiest qubit, by IBM's weights. A start counts as 50."""
    weights = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "rx": 2, "measure": 10}
    counts = np.full(circuit.num_qubits, 50)
    for each, qubits in steps(circuit):
        counts[qubits] += weights.get(each.name, 5)
    return counts.max()


def why_not_native(circuit, values, configuration):
    for each, qubits in steps(circuit):
        if each.name not in (*configuration["basis_gates"], "measure", "delay"):
            return f"{each.name} is not a native gate"
        if max(qubits) >= configuration["n_qubits"]:
            return f"there is no qubit {max(qubits)}"
        if qubits[1:] and qubits not in configuration["coupling_map"]:
            return f"{qubits} are not coupled in that direction"
        if each.is_parameterized() and not each.params[0].is_symbol():
            return f"{each.params[0]} is not a plain parameter"
        if each.name == "rzz":
            angles = each.params[0]
            if each.is_parameterized():
                angles = values[:, list(circuit.parameters).index(angles)]
            if not 0 <= np.min(angles) <= np.max(angles) <= np.pi / 2:
                return "an rzz angle is not between 0 and π/2"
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
        if qubits[0] not in group or each.name in ("measure", "delay"):
            continue
        axes = [1 + group.index(qubit) for qubit in reversed(qubits)]
        if each.name == "rz" and each.is_parameterized():
            phase = np.exp(1j * values[:, column[each.params[0]]])
            np.moveaxis(state, axes[0], 0)[1].T[...] *= phase
        elif each.is_parameterized():
            half = values[:, column[each.params[0]]].reshape(-1, *[1] * len(group)) / 2
            turned = _apply(Pauli(each.name[1:].upper()).to_matrix(), state, axes)
            state = np.cos(half) * state - 1j * np.sin(half) * turned
        else:
            state = _apply(Operator(each.operation).data, state, axes)
    return state


def _apply(matrix, state, axes):
    count = len(axes)
    moved = np.tensordot(matrix.reshape([2] * 2 * count), state, (range(count, 2 * count), axes))
    return np.moveaxis(moved, range(count), axes)
