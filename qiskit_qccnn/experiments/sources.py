"""A user's own circuit, encoding, ansatz, pixel map or model, from a file."""

import io
import re
import runpy
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from qiskit import QuantumCircuit, qasm3, qpy
from qiskit.circuit import Instruction, Parameter
from torch import nn

from qiskit_qccnn import circuits
from qiskit_qccnn._checks import InputError, check_name, unknown_name
from qiskit_qccnn._files import read_text
from qiskit_qccnn.circuits import Encoding, FilterCircuit
from qiskit_qccnn.circuits.ansatze import ANSATZE, Ansatz
from qiskit_qccnn.circuits.encodings import ENCODINGS
from qiskit_qccnn.models import Builder

MAX_SOURCE_BYTES = 2**24

_OLDEST_SAFE_QPY = 13
"""Older QPY holds expressions as text that Qiskit evaluates."""

_SOURCE = re.compile(r"(?P<path>.+\.(py|qpy|qasm3?))(:(?P<name>\w+))?", re.IGNORECASE)
_INPUT_NAME = re.compile(r"_?(x|inputs?)[\d_\[\]]*", re.IGNORECASE)


def source_file(spec: str | Path) -> Path | None:
    """The file in ``FILE`` or ``FILE:NAME``, or ``None`` if ``spec`` is not of that form."""
    match = _SOURCE.fullmatch(str(spec))
    return Path(match["path"]).expanduser() if match else None


def load_circuit(
    spec: str | Path, window: int | None = None, *, needs_inputs: bool = True
) -> FilterCircuit:
    """A filter from a ``.py``, ``.qpy`` or OpenQASM 3 file.

    A Python file is run. Its ``circuit``, or the ``NAME`` in ``FILE.py:NAME``, is a
    ``FilterCircuit``, a ``QuantumCircuit``, an ``EstimatorQNN`` or ``SamplerQNN``, or a function
    from the pixels in a ``window`` to one of those.
    In a ``QuantumCircuit``, parameters named ``x`` or ``input``, with or without an index, are the
    inputs and the others the weights, each in the order of their numbers. Measurements at its end
    are dropped.
    """
    path = _existing(spec)
    if path.suffix.lower() == ".py":
        circuit = _python_object(spec, "circuit")
        if callable(circuit):
            circuit = _calling(path, circuit, window or 4)
    elif path.suffix.lower() == ".qpy":
        circuit = read_qpy(path.read_bytes(), path)
        _refuse_lost_units(circuit, path)
    else:
        circuit = _calling(path, _parse_qasm, read_text(path))
    if isinstance(circuit, FilterCircuit):
        return circuit
    if hasattr(circuit, "weight_params"):  # Naming the QNNs' classes would import their package.
        return circuits.from_qnn(circuit)
    if not isinstance(circuit, QuantumCircuit):
        raise InputError(f"{spec} gives a {type(circuit).__name__}, not a circuit.")
    circuit = circuit.remove_final_measurements(inplace=False)
    parameters = sorted(circuit.parameters, key=_by_number)
    inputs = [each for each in parameters if _INPUT_NAME.fullmatch(each.name)]
    if needs_inputs and not inputs:
        raise InputError(
            f"The circuit in {path} has no inputs. Name them x[0], x[1] and so on, or give a "
            f"FilterCircuit(circuit, input_params, weight_params) in a .py file."
        )
    return FilterCircuit(circuit, inputs, [each for each in parameters if each not in inputs])


def load_encoding(spec: str | Path) -> Encoding:
    """A built-in encoding, or the ``encoding`` or ``NAME`` of ``FILE.py:NAME``, which is run.

    A plain function stands for the ``Encoding`` with those gates.
    """
    if not (path := source_file(spec)):
        return ENCODINGS[check_name("encoding", str(spec), ENCODINGS)]
    found = _python_object(spec, "encoding")
    encoding = Encoding(found) if callable(found) else found
    if not isinstance(encoding, Encoding):
        raise InputError(f"{spec} gives a {type(found).__name__}, not an Encoding.")
    return replace(encoding, gates=partial(_calling, path, encoding.gates))


def load_ansatz(spec: str | Path) -> Ansatz:
    """A built-in ansatz, or the function ``ansatz`` or ``NAME`` of ``FILE.py:NAME``."""
    if not (path := source_file(spec)):
        return ANSATZE[check_name("ansatz", str(spec), ANSATZE)]
    return partial(_calling, path, _python_object(spec, "ansatz"))


def load_pixel_map_class(spec: str | Path, name: str) -> type:
    """The class that a model file calls ``name``, from a Python file that the user named.

    A model file is not trusted, so it can pick only a pixel map from what the file holds.
    """
    path = _existing(spec)
    kind = _python_object(path, name)
    if not isinstance(kind, type) or not {"__call__", "settings"} <= set(dir(kind)):
        raise InputError(f"In {path}: {name} is not the class of a pixel map.")
    return kind


def load_builder(spec: str | Path) -> Builder:
    """The function ``model``, or ``NAME`` in ``FILE.py:NAME``, of a Python file, which is run."""
    path, builder = _existing(spec), _python_object(spec, "model")
    if isinstance(builder, nn.Module):
        raise InputError(
            f"{spec} gives a network. It must give a function or a class that makes one from "
            f"(architecture, circuit, backend)."
        )
    return partial(_calling, path, builder)


def read_qpy(content: bytes, path: Path) -> QuantumCircuit:
    """The one circuit in ``content``, which came from ``path``."""
    try:
        if qpy.get_qpy_version(io.BytesIO(content)) < _OLDEST_SAFE_QPY:
            raise InputError("its format is too old")
        circuit, *others = qpy.load(io.BytesIO(content))
    except Exception as error:  # QPY reports damage with many different exceptions
        raise InputError(f"The circuit in {path} cannot be read: {error}.") from None
    if others:
        raise InputError(f"{path} must hold one circuit, but has {1 + len(others)}.")
    return circuit


def _refuse_lost_units(circuit: QuantumCircuit, path: Path) -> None:
    """QPY reads every delay as a number of dt. One that was a time still has a float for it."""
    for instruction in circuit.data:
        if instruction.name == "delay" and isinstance(instruction.params[0], float):
            raise InputError(
                f"{path} has a delay whose unit QPY does not keep. Give its duration in dt, or "
                f"give the circuit as a .py or .qasm file."
            )
        # A gate cannot hold a delay, but a block that was added as an instruction can.
        is_block = instruction.name != "delay" and type(instruction.operation) is Instruction
        if is_block and instruction.operation.definition:
            _refuse_lost_units(instruction.operation.definition, path)


def _parse_qasm(text: str) -> QuantumCircuit:
    if re.search(r"^\s*OPENQASM\s+2", text, re.MULTILINE):
        raise SyntaxError("OpenQASM 2 has no parameters. Save the circuit with qiskit.qasm3.dump")
    with redirect_stderr(io.StringIO()) as printed:  # where the parser says which line is wrong
        try:
            return qasm3.loads(text)
        except Exception as error:  # the parser and the importer have exceptions of their own
            raise SyntaxError(printed.getvalue().strip() or error) from None


def _existing(spec: str | Path) -> Path:
    if not (path := source_file(spec)):
        raise InputError(f"{spec} must be a .py, .qpy or .qasm file.")
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB.")
    return path


def _python_object(spec: str | Path, default: str) -> Any:
    path, match = _existing(spec), _SOURCE.fullmatch(str(spec))
    if not match or path.suffix.lower() != ".py":
        raise InputError(f"{spec} must be a .py file.")
    name = match["name"] or default
    defined = _calling(path, runpy.run_path, str(path))
    if name not in defined:
        public = [each for each in defined if not each.startswith("_")]
        raise InputError(f"In {path}: {unknown_name('name', name, public)}")
    return defined[name]


def _calling(path: Path, function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # a user's code can raise anything
        raise InputError(f"In {path}: {type(error).__name__}: {error}") from error


def _by_number(parameter: Parameter) -> list[int | str]:
    """Sorts x2 before x10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", parameter.name)]
