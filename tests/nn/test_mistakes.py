"""Plausible slips, which must be named rather than ignored or left to fail inside a library."""

import pytest
import torch
from qiskit.circuit.library import real_amplitudes
from qiskit.primitives import StatevectorEstimator
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qiskit_qccnn import (
    FilterQNN,
    FilterSamplerQNN,
    InputError,
    QuantumConv2d,
    get_backend,
    workflows,
)
from qiskit_qccnn.analysis import classical_stand_in, gradient_scaling, response
from qiskit_qccnn.circuits import find_grid, without_entanglement
from qiskit_qccnn.noise import Device, load_snapshot


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shot": 100}, "Unknown option 'shot'. Did you mean 'shots'"),
        ({"max_qpu_seconds": 9}, "only ibm_"),
        ({"shots": 9, "seed": -1}, "seed must be a whole number"),
        ({"shots": 9, "grid": "auto"}, "grid must be True or False"),
        ({"calibration": "ibm_fez", "mitigation": "off"}, "mitigation must be True or False"),
        ({"calibration": "ibm_fez", "qubits": 4}, "`qubits` must be a list"),
        ({"calibration": "ibm_manila"}, "Give fake_manila"),
        ({"calibration": "../.."}, "is a folder"),
    ],
)
def test_a_back_ends_options(options, message):
    with pytest.raises(InputError, match=message):
        get_backend("torch", **options)


def test_a_processor_or_an_estimator_is_not_a_name():
    with pytest.raises(InputError, match="device='cuda'"):
        get_backend("gpu")
    with pytest.raises(TypeError, match="backend=estimator"):
        get_backend(StatevectorEstimator())


def test_a_setting_that_is_assigned_afterwards_is_not_ignored():
    simulator, device = get_backend("torch"), get_backend("ibm_fez", max_qpu_seconds=600)
    for owner, name in [
        (simulator, "calibration"),
        (simulator, "mitigation"),
        (simulator, "seed"),
        (device, "max_qpu_seconds"),
        (device, "zne"),
        (Device("ibm_fez"), "strength"),
    ]:
        with pytest.raises(AttributeError, match=f"{name} is fixed"):
            setattr(owner, name, 1)


def test_the_noise_model_of_an_aer_simulator_is_not_dropped():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.5, 2), ["cx"])
    with pytest.raises(InputError, match=r"calibration=backend\.options\.noise_model"):
        get_backend("torch", calibration=AerSimulator(noise_model=model))
    assert load_snapshot(AerSimulator.from_backend(FakeManilaV2())).couplings[0].error > 0


@pytest.mark.parametrize(
    "function",
    [
        find_grid,
        without_entanglement,
        gradient_scaling,
        FilterQNN,
        FilterSamplerQNN,
        lambda circuit: Device("ibm_fez").qubits(circuit),
    ],
)
def test_a_plain_circuit_in_place_of_a_filter(function):
    with pytest.raises(TypeError, match="must be a FilterCircuit, got QuantumCircuit"):
        function(real_amplitudes(2))


@pytest.mark.parametrize("dtypes", [(torch.float32, torch.float64), (torch.float64, torch.float32)])
def test_analysis_takes_the_precisions_that_the_layer_takes(dtypes):
    torch.manual_seed(0)
    layer = QuantumConv2d(1, 2, (1, 2), dtype=dtypes[0])
    images = torch.rand(6, 1, 2, 2, dtype=dtypes[1])
    seen = response(layer, images)
    torch.testing.assert_close(seen.windows.flatten(), images.double().flatten())
    network = torch.nn.Sequential(layer, torch.nn.Flatten())
    assert classical_stand_in(network, images, images).chosen.validation == 1
    with pytest.raises(InputError, match="channel must be from 0 to 1"):
        seen.strongest(channel=2)


def test_analyze_does_not_ignore_a_kernel_size():
    with pytest.raises(InputError, match="a window of 9 pixels"):
        workflows.analyze(QuantumConv2d(1, 4, 2).circuit, kernel_size=3)
