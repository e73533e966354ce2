"""The same workloads in other simulators, each in its own fastest idiom.

A peer is given its windows ready cut, all in one call where it can take them, and its compile time
is left out. Each function returns a step that gives the values and the weight gradient for the
first ``count`` windows.
"""

import numpy as np
import sympy
import torch

from qiskit_qccnn.circuits import Amplitudes


def translate(circuit, module):
    """The circuit's own gates as (name, qubits, function of window and weights or None)."""
    symbols = [
        [sympy.Symbol(p.name) for p in ps] for ps in (circuit.input_params, circuit.weight_params)
    ]
    gates = [
        (
            instruction.name,
            [circuit.circuit.find_bit(qubit).index for qubit in instruction.qubits],
            instruction.params[0] if instruction.params else None,
        )
        for instruction in circuit.circuit.data
    ]
    if isinstance(circuit.pixel_map, Amplitudes):  # peers load the state instead of preparing it
        gates = gates[next(i for i, gate in enumerate(gates) if gate[0] == "rx") :]
    return [(n, q, a and sympy.lambdify(symbols, a.sympify(), module)) for n, q, a in gates]


def pixels(circuit, window):
    """What the translated gates take as their inputs."""
    return [None] * len(circuit.input_params) if circuit.pixel_map else list(window)


def measured_qubits(circuit):
    return [int(np.flatnonzero(o.paulis[0].z)[0]) for o in circuit.observables]


def z_signs(circuit):
    """(outcomes, outputs), with qubit 0 as the most significant bit, or None for probabilities."""
    if circuit.probabilities:
        return None
    shifts = circuit.num_qubits - 1 - np.array(measured_qubits(circuit))
    return (1 - 2 * (np.arange(2**circuit.num_qubits)[:, None] >> shifts & 1)).astype("float32")


def read(probabilities, signs):
    return probabilities if signs is None else probabilities @ signs


def tensorcircuit(work, count, contract=False):
    """JAX jit + vmap, by state vector or, with ``contract``, as a network for each output."""
    import jax
    import jax.numpy as jnp
    import tensorcircuit as tc

    tc.set_backend("jax")
    jax.config.update("jax_default_matmul_precision", "highest")
    circuit = work.circuit
    gates, signs = translate(circuit, "jax"), z_signs(circuit)

    def one(x, w):
        state = x / jnp.linalg.norm(x) if circuit.pixel_map else None
        c = tc.Circuit(circuit.num_qubits, inputs=state)
        x, w = pixels(circuit, x), list(w)
        for name, qubits, angle in gates:
            getattr(c, name)(*qubits, **({"theta": angle(x, w)} if angle else {}))
        if contract:
            zs = [c.expectation_ps(z=[q], reuse=False) for q in measured_qubits(circuit)]
            return jnp.stack(zs).real
        state = c.state()
        return read(state.real**2 + state.imag**2, signs)

    shared = work.case.images[1] == 1

    def loss(x, w, slope):
        over_windows = jax.vmap(one, (0, None))
        if len(w) == 1:
            values = over_windows(x, w[0])[None]
        else:
            values = jax.vmap(over_windows, (None if shared else 0, 0))(x, w)
        return (values * slope).sum(), values

    gradient = jax.jit(jax.grad(loss, (1, 0)[: 1 + work.case.input_gradients], has_aux=True))
    windows = work.windows[0, :count] if shared else work.windows[:, :count]
    arguments = [
        jnp.array(t.cpu().numpy()) for t in (windows, work.weights, work.flat_slope[:, :count])
    ]

    def step():
        gradients, values = jax.block_until_ready(gradient(*arguments))
        return values, gradients[0]

    return step


def _torch_step(work, count, run):
    """Forward and backward through ``run(windows, weights)``, filter by filter."""
    windows = work.windows[:, :count].clone().requires_grad_(work.case.input_gradients)
    weights = work.weights.clone().requires_grad_()

    def step():
        weights.grad = windows.grad = None
        values = torch.stack([run(x, w) for x, w in zip(windows, weights, strict=True)])
        values.backward(work.flat_slope[:, :count].to(values.dtype))
        return values.detach(), weights.grad

    return step


def pennylane(work, count, device="default.qubit"):
    import pennylane as qml

    circuit = work.circuit
    gates = translate(circuit, "torch")
    names = {"h": "Hadamard", "cx": "CNOT", "rxx": "IsingXX", "ryy": "IsingYY", "rzz": "IsingZZ"}
    method = "adjoint" if device == "lightning.qubit" else "backprop"

    # With device_vjp, lightning.qubit makes one adjoint pass for all outputs, not one for each.
    options = {"c_dtype": np.complex64} if method == "adjoint" else {}
    own = qml.device(device, wires=circuit.num_qubits, **options)

    @qml.qnode(own, interface="torch", diff_method=method, device_vjp=method == "adjoint")
    def node(x, w):
        if circuit.pixel_map:
            qml.AmplitudeEmbedding(x, range(circuit.num_qubits), normalize=True)
        x, w = pixels(circuit, x.T), w.unbind()
        for name, qubits, angle in gates:
            getattr(qml, names.get(name, name.upper()))(
                *([angle(x, w)] if angle else []), wires=qubits
            )
        if circuit.probabilities:
            return qml.probs()
        return [qml.expval(qml.Z(qubit)) for qubit in measured_qubits(circuit)]

    def run(x, w):
        if circuit.probabilities:
            return node(x, w)
        return torch.stack(list(node(x, w)), -1).reshape(len(x), -1)

    return _torch_step(work, count, run)


def deepquantum(work, count):
    import deepquantum as dq

    circuit = work.circuit
    gates, signs = translate(circuit, "torch"), torch.tensor(z_signs(circuit))
    peer = dq.QubitCircuit(circuit.num_qubits)
    for name, qubits, angle in gates:
        wires = [qubits] if name in ("rxx", "ryy", "rzz") else qubits
        getattr(peer, name)(*wires, **({"encode": True} if angle else {}))

    def run(x, w):
        state = peer.amplitude_encoding(x) if circuit.pixel_map else None
        batch = x[:, 0]
        x, w = pixels(circuit, x.T), w.unbind()
        angles = torch.stack(
            torch.broadcast_tensors(batch, *(a(x, w) for *_, a in gates if a))[1:], 1
        )
        return peer(angles, state).flatten(1).abs().square() @ signs

    return _torch_step(work, count, run)


def stock_estimator_qnn(work, count):
    """Qiskit Machine Learning's own classes on Aer's estimator, without its Gaussian noise."""
    from qiskit_aer.primitives import EstimatorV2
    from qiskit_machine_learning.connectors import TorchConnector
    from qiskit_machine_learning.neural_networks import EstimatorQNN

    circuit = work.circuit
    qnn = EstimatorQNN(
        circuit=circuit.circuit,
        estimator=EstimatorV2(),
        observables=circuit.observables,
        input_params=circuit.input_params,
        weight_params=circuit.weight_params,
        default_precision=0.0,
    )
    connector = TorchConnector(qnn, work.weights[0].numpy())

    def step():
        connector.weight.grad = None
        values = connector(work.windows[0, :count])
        values.backward(work.flat_slope[0, :count])
        return values.detach()[None], connector.weight.grad[None]

    return step


def as_tensor(result):
    return result if isinstance(result, torch.Tensor) else torch.tensor(np.asarray(result))


def checked(work, peer, count=None, **options):
    """A peer's step, once its results match ours, and the factor from its windows to all."""
    total = work.windows.shape[1]
    count = min(count or total, total)
    step = peer(work, count, **options)
    work.check(*(as_tensor(result) for result in step()), count)
    return step, total / count
