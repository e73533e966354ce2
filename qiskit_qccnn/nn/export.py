"""A network with quantum layers as an ONNX file, which runs without Qiskit or torch."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from qiskit_machine_learning.connectors import TorchConnector
from torch import Tensor, nn

from qiskit_qccnn import __version__
from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import atomic
from qiskit_qccnn.nn.backends import get_backend
from qiskit_qccnn.nn.base import QuantumLayer
from qiskit_qccnn.nn.measured import is_on_grid, measure_nodes, with_values
from qiskit_qccnn.nn.placement import placed

OPSET = 18

MAX_GATES = 2000
"""Each gate of a simulated filter becomes several operators, which take time to write."""


def export_onnx(
    network: nn.Module,
    example: Tensor,
    path: str | Path,
    *,
    names: tuple[str, str] = ("input", "output"),
    description: str = "",
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write a network in evaluation mode as one ONNX file, for batches of any size.

    A layer on the ``torch`` back end is written as its exact simulation, with any calibration's
    noise. A layer on a device's grid is written as the values that are measured at the nodes.

    Args:
        network: From one tensor to one tensor. It is left as it is.
        example: A batch of inputs. Only its shape after the first axis, and its dtype, matter.
        path: The file, which is replaced if it exists.
        names: Those of the file's input and output.
        description: The file's ``doc_string``.
        metadata: The file's ``metadata_props``.

    Raises:
        InputError: If a part of the network cannot be written as ONNX.
    """
    require_onnx()
    import onnx_ir

    if not isinstance(network, nn.Module):
        raise TypeError(
            f"network must be a torch.nn.Module, got {type(network).__name__}. For a saved model "
            f"or a run folder, use workflows.export."
        )
    if not isinstance(example, Tensor) or example.dim() < 2:
        raise InputError("example must be a batch of inputs, as a tensor of two axes or more.")
    if not all(isinstance(text, str) for text in (metadata or {}).values()):
        raise InputError("The values of metadata must be text. Write others with json.dumps.")
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name the file to write, as in model.onnx.")
    check_exportable(network)
    # torch.export takes a batch of 0 or 1 for a special case.
    batch = torch.zeros(2, *example.shape[1:], dtype=example.dtype)
    _try_example(network, batch)
    frozen = with_values(network, measure_nodes(network)).cpu().eval().requires_grad_(False)
    frozen(batch)  # It works out the constants that the exporter must not trace.
    model = _translate(frozen, batch, names)
    _describe(model, description, metadata or {})
    with atomic(Path(path)) as temporary:
        onnx_ir.save(model, temporary, format="protobuf")


def require_onnx() -> None:
    """Refuse to go on without the packages that write ONNX."""
    if not find_spec("onnxscript"):
        raise InputError("Exporting needs two more packages: pip install onnx onnxscript")


def check_exportable(network: nn.Module) -> None:
    """Refuse by name a layer whose outputs are no fixed function of its inputs."""
    for name, layer in network.named_modules():
        which = f"The {type(layer).__name__} {name!r}" if name else f"The {type(layer).__name__}"
        if isinstance(layer, TorchConnector):
            raise InputError(
                f"{which} cannot be exported, because it calls Qiskit. Put a QuantumLinear with "
                f"circuit=from_qnn(qnn) in its place."
            )
        if not isinstance(layer, QuantumLayer) or is_on_grid(layer):
            continue
        if layer.evaluator.connector is not None:
            raise InputError(
                f"{which} cannot be exported from {layer.backend!r}, which runs jobs for new "
                f"windows. Use the back end 'torch' without shots, with a `calibration` for its "
                f"noise, or measure the filter on a device with `plan='grid'`."
            )
        if (gates := len(layer.circuit.gates)) > MAX_GATES:
            raise InputError(
                f"{which} has {gates:,} gates, and the limit for export is {MAX_GATES:,}. Use "
                f"fewer `layers` or a smaller kernel."
            )


def _try_example(network: nn.Module, batch: Tensor) -> None:
    """Refuse an example that does not fit the network, before a device is paid."""
    free = get_backend("torch")
    with placed(network, lambda layer: free if is_on_grid(layer) else layer.backend):
        trial = copy.deepcopy(network)
    try:
        trial.cpu().eval().requires_grad_(False)(batch)
    except RuntimeError as error:  # This is how torch's own layers refuse a shape or a dtype.
        raise InputError(
            f"The network fails on a batch of the shape {tuple(batch.shape)}. The example's first "
            f"axis must be the batch, and the others those of one input. {_cause(error)}"
        ) from error


def _translate(network: nn.Module, batch: Tensor, names: tuple[str, str]) -> Any:
    """The network as a model of ``onnx_ir``."""
    shapes = ({0: torch.export.Dim("batch")},)
    try:
        with _quietly():
            program = torch.onnx.export(
                network,
                (batch,),
                dynamic_shapes=shapes,
                input_names=[names[0]],
                output_names=[names[1]],
                opset_version=OPSET,
                custom_translation_table={torch.ops.aten.einsum.default: _einsum},
                optimize=False,
                verbose=False,
            )
            assert program
            _fold_constants(program.model)
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"The network cannot be written as ONNX. {_cause(error)}") from error
    size = program.model.graph.inputs[0].shape[0]  # type: ignore[index]
    if isinstance(size, int):
        raise InputError(
            "The network cannot be exported for batches of any size, because its code needs the "
            "size as a number. Write x.shape[0] in place of len(x), and do not loop over images."
        )
    return program.model


def _fold_constants(model: Any) -> None:
    """Work out all that no input changes. The full optimiser takes minutes for a deep circuit."""
    from onnxscript import optimizer

    optimizer.inline(model)
    optimizer.fold_constants(model)
    optimizer.remove_unused_nodes(model)


def _einsum(equation: str, tensors: Sequence[Any], path: Any = None) -> Any:
    """Where torch stretches an axis of length 1 to fit, ONNX must be told to."""
    from onnxscript import opset18 as op

    if "." in equation:
        return op.Einsum(*tensors, equation=equation)
    operands = equation.partition("->")[0].replace(" ", "").split(",")
    lengths: dict[str, int] = {}
    for letters, tensor in zip(operands, tensors, strict=True):
        sizes = zip(letters, tensor.shape, strict=True)
        lengths |= {letter: size for letter, size in sizes if isinstance(size, int) and size > 1}
    shapes: list[Any] = [
        op.Constant(value_ints=[lengths.get(k, 1) for k in own]) for own in operands
    ]
    return op.Einsum(*map(op.Expand, tensors, shapes, strict=True), equation=equation)


def _cause(error: BaseException) -> str:
    """The first line of the error that began it, which names the operator."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def _describe(model: Any, description: str, metadata: Mapping[str, str]) -> None:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    # torch notes where each operator came from, with the paths of this machine's files.
    ClearMetadataAndDocStringPass()(model)
    graph = model.graph
    for value in *graph.inputs, *graph.outputs, *graph.initializers.values():
        value.metadata_props.clear()
    model.producer_name, model.producer_version = "qiskit-qccnn", __version__
    model.doc_string = description
    model.metadata_props.update(metadata)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns and logs about its own insides, of which a user can change nothing."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
