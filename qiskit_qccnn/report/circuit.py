"""The page of one circuit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from qiskit import QuantumCircuit

from qiskit_qccnn._text import some
from qiskit_qccnn.analysis import Estimate, Freedom, Profile, Spectrum
from qiskit_qccnn.analysis.depth import Depth
from qiskit_qccnn.analysis.gradients import ScalingPoint
from qiskit_qccnn.circuits import FilterCircuit
from qiskit_qccnn.hardware.packing import Price
from qiskit_qccnn.report import metrics
from qiskit_qccnn.report.filters import CLOUDS, LEAKAGE, add_skipped
from qiskit_qccnn.report.gradients import add_gradients
from qiskit_qccnn.report.learned import Learned, add_learned
from qiskit_qccnn.report.page import Page
from qiskit_qccnn.report.style import WIDTH
from qiskit_qccnn.report.tables import Small, Table

EXAMPLES = 10**3, 10**4, 10**5, 10**6
"""The sizes of training set for which the effective dimension is given."""

MAX_DRAWN_GATES, MAX_DRAWN_QUBITS = 300, 24

_MOST_TERMS, _MOST_NAMES = 12, 30
_COLUMNS, _INCHES_A_COLUMN = 18, 0.45
_NO_GRADIENTS = "No weight changes an output, or finding it would take more than `max_seconds`."
_OWN_STEP = "Its inputs are computed from the pixels by its encoding's own step."


@dataclass(frozen=True)
class CircuitFacts:
    """All that is known of one circuit.

    Attributes:
        name: What it is called.
        profile: Its metrics.
        device: The name of the calibration snapshot that depth and prices are for.
        depth: Its depth.
        shots: The shots for each window that the prices assume.
        prices: The price of some typical work, or why there is none.
        gradients: The gradient variance of the circuit and of its relatives.
        learned: What it learned, if it is a trained model's.
    """

    name: str
    profile: Profile
    device: str
    depth: Depth
    shots: int
    prices: Mapping[str, Price] | str
    gradients: list[ScalingPoint]
    learned: Learned | None

    @property
    def skipped(self) -> dict[str, str]:
        """For each figure that was left out, why."""
        unpriced = {"qpu_seconds": self.prices} if isinstance(self.prices, str) else {}
        skipped = self.profile.skipped | unpriced
        if self.gradient_variance is None:
            skipped["gradient_variance"] = _NO_GRADIENTS
        return skipped | self.learned.skipped if self.learned else skipped

    @property
    def gradient_variance(self) -> float | None:
        """The circuit's own point among ``gradients``."""
        own = self.profile.circuit.num_qubits, 1
        return next((Small(point.variance) for point in self.gradients if point[:2] == own), None)

    def summary(self) -> Table:
        """The figures that need no picture."""
        profile, circuit, inert = self.profile, self.profile.circuit, self.profile.inert_weights
        dimensions: list[list[object]] = [
            [f"Effective dimension, n = {n:,}", profile.effective_dimension(n)] for n in EXAMPLES
        ]
        rows: list[list[object]] = [
            ["Qubits", circuit.num_qubits],
            ["Inputs", circuit.num_inputs],
            ["Outputs", circuit.num_outputs],
            ["Weights", circuit.num_weights],
            ["Weights without effect", None if inert is None else len(inert)],
            ["Independent weights", profile.independent_weights],
            ["Expressibility (lower is more)", profile.expressibility],
            ["Entangling capability", profile.entangling_capability],
            *dimensions,
            ["Gradient variance", self.gradient_variance],
            ["Depth as written", self.depth.written],
            ["Two-qubit depth, fully connected", self.depth.connected],
            [f"Two-qubit depth on {self.device}", self.depth.routed],
            [f"Two-qubit gates on {self.device}", self.depth.gates],
        ]
        return Table(
            "The circuit in figures. Sampled ones are ± one standard error. The effective "
            "dimension is normalised, for n training examples. Two-qubit depths count the gates "
            "that the written ones are made of, such as two CNOTs for an RZZ.",
            ["Quantity", "Value"],
            rows,
        )

    def as_dict(self) -> dict[str, Any]:
        """The same and a little more, in the types of JSON."""
        profile, circuit, freedom = self.profile, self.profile.circuit, self.profile.freedom
        sizes = "num_qubits", "num_inputs", "num_outputs", "num_weights"
        counts = "layers", "local_dimension", "parameters", "coefficients", "most_layers"
        prices = {} if isinstance(self.prices, str) else self.prices
        return {
            "name": self.name,
            **{size: getattr(circuit, size) for size in sizes},
            "expressibility": _figure(profile.expressibility),
            "entangling_capability": _figure(profile.entangling_capability),
            "effective_dimension": {n: _figure(profile.effective_dimension(n)) for n in EXAMPLES},
            "gradient_variance": self.gradient_variance,
            "gradient_scaling": [point._asdict() for point in self.gradients],
            "inert_weights": profile.inert_weights,
            "independent_weights": profile.independent_weights,
            "degrees": profile.spectrum and profile.spectrum.degrees,
            "multivariate_degrees": profile.multivariate and profile.multivariate.degrees,
            "degrees_of_freedom": freedom and {name: getattr(freedom, name) for name in counts},
            "device": self.device,
            "depth": self.depth._asdict(),
            "shots": self.shots,
            "qpu_seconds": {work: price.qpu_seconds for work, price in prices.items()},
            "learned": self.learned and self.learned.as_dict(),
            "skipped": self.skipped,
        }


def circuit_page(facts: CircuitFacts) -> Page:
    """The page."""
    profile, circuit = facts.profile, facts.profile.circuit
    page = Page(facts.name, "Analysis of a circuit")
    page.heading("The circuit")
    _add_drawing(page, circuit)
    if facts.learned and facts.learned.channels:
        add_learned(page, facts.learned)
    page.heading("Metrics")
    page.table("summary", facts.summary())
    _add_method(page, profile)
    add_skipped(page, {facts.name: profile})
    if profile.inert_weights:
        names = [circuit.weight_params[place].name for place in profile.inert_weights]
        page.text(f"These weights change no output: {some(names, _MOST_NAMES)}.")
    if profile.eigenvalues is not None:
        page.figure(
            "capacity",
            partial(metrics.capacity, profile.eigenvalues),
            "Left: the eigenvalues of the Fisher information, as the median and the middle 80% "
            "over random weights. One near zero is a direction in which training finds no slope. "
            "Right: the effective dimension of Abbas et al. (2021) as a share of the weights, "
            "± one standard error.",
        )
    if facts.gradients:
        add_gradients(page, facts.gradients, circuit.num_qubits)
    if profile.coefficients is not None or profile.spectrum or profile.freedom:
        _add_fourier(page, profile)
    page.heading("Cost on a QPU")
    if isinstance(facts.prices, str):
        page.text(f"No price. {facts.prices}")
    else:
        page.table("cost", _price_table(facts, facts.prices))
    return page


def drawing(circuit: QuantumCircuit) -> Figure:
    """Qiskit's drawing of a circuit, on a figure that pyplot does not know of."""

    def draw(figure: Figure) -> tuple[float, float]:
        axes = figure.add_axes((0, 0, 1, 1))
        circuit.draw("mpl", ax=axes, fold=_COLUMNS, idle_wires=False, style="iqp")
        return np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())

    # The drawer fits its fonts to the axes, whose right shape is known only after drawing.
    columns, rows = draw(Figure())
    width = min(WIDTH, _INCHES_A_COLUMN * columns)
    figure = Figure((width, width * rows / columns))
    draw(figure)
    return figure


def _add_drawing(page: Page, circuit: FilterCircuit) -> None:
    whole = circuit.circuit
    shown = QuantumCircuit(whole.qubits, *whole.qregs)  # A global phase would need pyplot.
    for instruction in whole.data[:MAX_DRAWN_GATES]:
        shown.append(instruction)
    texts = [p.name for p in whole.parameters] + [each.label or each.name for each in whole.data]
    if len({qubit for gate in shown.data for qubit in gate.qubits}) > MAX_DRAWN_QUBITS:
        page.text(f"A circuit of more than {MAX_DRAWN_QUBITS} qubits is not drawn.")
    elif not shown.data:
        page.text("The circuit has no gates.")
    elif any(sign in text for text in texts for sign in "$\\{}^"):
        page.text("The circuit is not drawn, as Qiskit would read its names as mathematics.")
    else:
        cut = f"Only the first {len(shown)} of its {len(whole):,} gates are drawn."
        page.figure(
            "circuit",
            partial(drawing, shown),
            "The circuit.",
            _OWN_STEP if circuit.pixel_map else "",
            cut if len(shown) < len(whole) else "",
        )


def _add_method(page: Page, profile: Profile) -> None:
    units = {
        "expressibility": "pairs of states in 75 bins for the expressibility",
        "entangling_capability": "states for the entangling capability",
        "fisher": "sets of weights for the Fisher information",
    }
    counts = [f"{profile.samples[k]:,} {unit}" for k, unit in units.items() if k in profile.samples]
    inputs = ", and inputs on [{:.3g}, {:.3g}]".format(*profile.inputs)
    if counts:
        page.text(
            f"Weights are uniform on [0, 2π){inputs if profile.circuit.num_inputs else ''}, "
            f"without noise. The draws are {'; '.join(counts)}."
        )


def _add_fourier(page: Page, profile: Profile) -> None:
    page.heading("Fourier analysis")
    if profile.coefficients is not None:
        cut = f"Only the first {metrics.MOST_OUTPUTS} outputs are drawn."
        page.figure(
            "fourier",
            partial(metrics.coefficient_clouds, {"": profile.coefficients}),
            CLOUDS,
            cut if profile.circuit.num_outputs > metrics.MOST_OUTPUTS else "",
        )
    if spectrum := profile.spectrum:
        page.text(LEAKAGE)
        degrees = " and ".join(f"{degree:g} in {name}" for name, degree in spectrum.degrees.items())
        page.figure(
            "spectrum",
            partial(metrics.spectrum_bars, spectrum),
            f"The exact spectrum with all pixels equal to x: the size of each frequency, over the "
            f"outputs and random weights. Above a size of 10⁻¹², the degree is {degrees}.",
        )
    if profile.multivariate:
        page.table("multivariate", _terms_table(profile.multivariate))
    if profile.freedom:
        page.table("freedom", _freedom_table(profile.freedom, profile.circuit.num_weights))


def _terms_table(spectrum: Spectrum) -> Table:
    """The largest terms. Of each pair of opposite frequencies, the later in order stands."""
    count = len(spectrum.frequencies)
    sizes = np.sqrt((abs(spectrum.coefficients) ** 2).mean((0, 1)))
    largest = count // 2 + np.argsort(-sizes[count // 2 :].round(9), kind="stable")[:_MOST_TERMS]
    rows = [[_term(spectrum.orders[k], spectrum.variables), float(sizes[k])] for k in largest]
    degrees = ", ".join(f"{degree:g} in {name}" for name, degree in spectrum.degrees.items())
    return Table(
        f"The largest of the {count:,} terms of the exact spectrum when each pixel varies by "
        f"itself, each listed without its opposite. Each variable is in units of the slowest rate "
        f"at which it turns a gate. The degree is {degrees}.",
        ["Frequency", "Root mean square"],
        rows,
    )


def _term(orders: np.ndarray, variables: tuple[str, ...]) -> str:
    """A frequency as a sum, such as ``x0 − 2 x1``."""
    parts = []
    for order, variable in zip(orders.tolist(), variables, strict=True):
        if order:
            sign = "+" if order > 0 else "−"
            parts.append(
                f"{sign} {variable}" if abs(order) == 1 else f"{sign} {abs(order):g} {variable}"
            )
    return " ".join(parts).removeprefix("+ ") or "constant"


def _freedom_table(count: Freedom, num_weights: int) -> Table:
    return Table(
        "Degrees of freedom, by equations 12 and 13 of Monnet et al. They count trainable blocks "
        "that can be any unitary, and so set an upper limit.",
        ["Quantity", "Value"],
        [
            ["Uploads, L", count.layers],
            ["Local dimension, d", count.local_dimension],
            ["Coefficients of a general series (equation 13)", count.coefficients],
            ["Parameters of general blocks (equation 12)", count.parameters],
            ["Whether those suffice", count.sufficient],
            ["Most uploads for which they do", count.most_layers],
            ["Weights of this circuit", num_weights],
        ],
    )


def _price_table(facts: CircuitFacts, prices: Mapping[str, Price]) -> Table:
    return Table(
        f"Estimated QPU time of one filter on {facts.device}, at {facts.shots:,} shots a row. The "
        f"windows are random; real images often repeat some, and cost less. A tile is a copy of "
        f"the circuit that runs beside the others. With a grid, all windows are interpolated from "
        f"a few rows, and share their shot noise.",
        ["Work", "Rows", "Tiles", "Jobs", "QPU seconds"],
        [[work, p.rows, p.tiles, p.jobs, p.qpu_seconds] for work, p in prices.items()],
    )


def _figure(estimate: Estimate | None) -> dict[str, float] | None:
    return None if estimate is None else {"value": float(estimate), "error": estimate.error}
