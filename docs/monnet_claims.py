"""Judges the claims of Monnet et al. on circuit metrics and Fourier coefficients.

python docs/monnet_claims.py runs/monnet_breastmnist [more sweeps of the same filters]
"""

import sys
from statistics import fmean

import numpy as np

from qiskit_qccnn import FilterCircuit, analysis
from qiskit_qccnn.evaluation import holm, rank_correlation
from qiskit_qccnn.experiments import load_sweep
from qiskit_qccnn.experiments.classifier import load_filter
from qiskit_qccnn.experiments.sweep import Sweep

VISIBLE = 0.01
"""A coefficient of this root-mean-square size would show in the paper's figure."""


def filters_of(sweep: Sweep) -> dict[str, FilterCircuit]:
    """The filter of each model that is no control."""
    return {v.label: load_filter(v.runs[0].folder) for v in sweep.variants if not v.control}


def metrics(circuit: FilterCircuit, images: int) -> dict[str, float]:
    """The paper's three metrics, for a training split of this many images."""
    return {
        "expressibility": analysis.expressibility(circuit),
        "entangling capability": analysis.entangling_capability(circuit),
        "effective dimension": analysis.effective_dimension(circuit, images),
    }


def fourier_figures(circuit: FilterCircuit) -> dict[str, float]:
    """What the paper reads from its figure, in numbers. The constant term is left out."""
    sampled = analysis.fourier_coefficients(circuit)[..., 1:]
    sizes = np.sqrt(np.mean(abs(sampled) ** 2, axis=0))
    spectrum = analysis.fourier_spectrum(circuit)
    exact = spectrum.coefficients[..., spectrum.frequencies.any(1)]
    return {
        "visible coefficients": (sizes > VISIBLE).sum(1).mean(),
        "spread": np.sqrt(sampled.var(0).sum(1).mean()),
        "exact frequencies": exact.shape[2] / 2,  # Each comes with its negative.
        "imaginary share": np.square(exact.imag).sum() / np.square(abs(exact)).sum(),
    }


def print_correlations(sweep: Sweep, score: str, figures: dict[str, dict[str, float]]) -> None:
    """Spearman's ρ of each figure with the mean ``score``, and Holm's p over the figures."""
    variants = [variant for variant in sweep.variants if variant.label in figures]
    accuracies = [fmean(getattr(run, score) for run in variant.runs) for variant in variants]
    tests = {
        name: rank_correlation([figures[v.label][name] for v in variants], accuracies)
        for name in figures[variants[0].label]
    }
    adjusted = holm([p for _, p in tests.values()])
    print(f"\n{sweep.folder}, {score}, {len(variants)} filters")
    for (name, (rho, _)), p in zip(tests.items(), adjusted, strict=True):
        print(f"  {name}: ρ = {rho:+.2f}, p = {p:.2g}")


def main(folders: list[str]) -> None:
    """Print the figures of the first sweep's filters, and their correlations in every sweep."""
    sweeps = [load_sweep(folder) for folder in folders]
    images = sweeps[0].runs[0].split_sizes["train"]
    by_metric, by_fourier = {}, {}
    for label, circuit in filters_of(sweeps[0]).items():
        by_metric[label] = metrics(circuit, images)
        narrow = analysis.effective_dimension(circuit, images, weights=(-1, 1))
        shown = by_metric[label] | {"the same with weights from [-1, 1]": narrow}
        if not circuit.pixel_map:  # Amplitude encoding has no finite Fourier series.
            by_fourier[label] = fourier_figures(circuit)
            shown |= by_fourier[label]
        print(label, *(f"{name}: {value:.3g}" for name, value in shown.items()), sep="\n  ")
    for sweep in sweeps:
        print_correlations(sweep, "val_accuracy", by_metric)
        print_correlations(sweep, "val_accuracy", by_fourier)
        print_correlations(sweep, "test_accuracy", by_fourier)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("Name the folders of finished sweeps, as in runs/monnet_breastmnist.")
    try:
        main(sys.argv[1:])
    except FileNotFoundError as error:
        sys.exit(f"Error: {error}")
