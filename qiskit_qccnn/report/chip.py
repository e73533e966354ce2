"""The map of a chip."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy.sparse.csgraph import shortest_path
from sklearn.manifold import smacof

from qiskit_qccnn.noise import Snapshot


def chip_map(snapshot: Snapshot, chosen: Sequence[int]) -> Figure:
    """The qubits coloured by readout error, the couplings by gate error, and ``chosen`` ringed."""
    places = _places(snapshot)
    x, y = places.T
    figure = Figure((11, 8.5) if len(places) > 30 else (8, 5), layout="constrained")
    axes = figure.subplots()
    usable, couplings = snapshot.usable_qubits(), snapshot.usable_couplings()
    dead = [places[list(each.qubits)] for each in snapshot.couplings if each not in couplings]
    axes.add_collection(LineCollection(dead, colors="lightgrey", linestyles=":", zorder=1))
    if couplings:
        errors = np.array([each.error for each in couplings]).clip(1e-5)
        segments = [places[list(each.qubits)] for each in couplings]
        lines = LineCollection(
            segments, array=errors, norm=LogNorm(), cmap="copper_r", linewidths=3.5, zorder=1
        )
        figure.colorbar(axes.add_collection(lines), label="Two-qubit gate error", shrink=0.6)
    axes.scatter(x, y, s=170, c="white", edgecolors="lightgrey", label="set aside")
    if usable:
        flips = np.array([snapshot.qubits[number].readout_error for number in usable]).clip(1e-4)
        dots = axes.scatter(
            x[usable], y[usable], s=170, c=flips, norm=LogNorm(), cmap="summer", zorder=2
        )
        figure.colorbar(dots, label="Readout error", shrink=0.6)
    axes.scatter(
        x[list(chosen)],
        y[list(chosen)],
        s=330,
        c="none",
        edgecolors="crimson",
        linewidths=2.5,
        zorder=3,
        label="chosen",
    )
    for number, place in enumerate(places):
        axes.annotate(str(number), place, ha="center", va="center", fontsize=6, zorder=4)
    axes.set_title(snapshot.name, parse_math=False)
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()
    figure.legend(loc="outside lower center", ncols=2, frameon=False, markerscale=0.7)
    return figure


def _places(snapshot: Snapshot) -> np.ndarray:
    """Points in the plane about as far apart as the qubits are along the couplings."""
    size = len(snapshot.qubits)
    if size < 3:
        return np.eye(2)[:size]
    adjacent = np.zeros((size, size))
    for each in snapshot.couplings:
        adjacent[each.qubits] = 1
    distances = shortest_path(adjacent, directed=False)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    return smacof(distances, n_init=8, max_iter=1000, eps=1e-9, random_state=0)[0]
