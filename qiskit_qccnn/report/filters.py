"""The parts of a sweep's page that are about its circuits."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from qiskit_qccnn.analysis import Estimate, Profile
from qiskit_qccnn.evaluation import holm, rank_correlation
from qiskit_qccnn.experiments.run_folder import leak_caveat
from qiskit_qccnn.experiments.sweep import Variant
from qiskit_qccnn.report import metrics
from qiskit_qccnn.report.measures import MEASURES
from qiskit_qccnn.report.page import Page
from qiskit_qccnn.report.series import main_setting, series
from qiskit_qccnn.report.tables import Spread, Table, chance

TITLES = {
    "expressibility": "expressibility",
    "entangling_capability": "entangling capability",
    "fisher": "effective dimension",
    "weights": "count of idle weights",
    "coefficients": "Fourier coefficients",
    "spectrum": "exact spectrum",
    "multivariate": "multivariate spectrum",
    "freedom": "degrees of freedom",
}
"""What each key of ``Profile.skipped`` is called on a page."""

CLOUDS = (
    "Fourier coefficients by the procedure of Monnet et al. (their Fig. 6): all pixels take one "
    "value at 21 points of their range, and the outputs go through a real FFT. Each cross is a "
    "complex plane, with a dot for each random draw of the weights. Rows are outputs and columns "
    "are frequencies; the number under a column is the size of its largest coefficient, which "
    "sets its scale."
)
LEAKAGE = (
    "The range of the pixels is seldom a whole period of the circuit, so the FFT of Monnet et al. "
    "spreads each true frequency over all eleven columns. The exact spectrum has no such "
    "leakage."
)

_MOST_CLOUDS, _CLOUDS_A_FIGURE = 24, 6
_FEWEST_EXAMPLES = 1000
"""Below this, a normalised effective dimension can be well above 1."""


def add_metrics(page: Page, models: Sequence[Variant], profiles: Mapping[str, Profile]) -> None:
    """The metrics of each model's filter, and how they go with accuracy."""
    page.heading("Circuit metrics")
    found = {model.label: _metrics(model, profiles[model.label]) for model in models}
    rows = []
    for label, figures in found.items():
        own = profiles[label]
        counts = own.circuit.num_qubits, own.circuit.num_weights, own.independent_weights
        rows.append([label, *counts, *figures, _degree(own)])
    ranges = dict.fromkeys("[{:.3g}, {:.3g}]".format(*profiles[label].inputs) for label in found)
    caption = (
        f"Metrics of each filter without noise, ± one standard error, for weights uniform on "
        f"[0, 2π) and inputs uniform on {' or '.join(ranges)}. Lower expressibility means more "
        f"expressive. The effective dimension is normalised, and is for the size of the training "
        f"split or {_FEWEST_EXAMPLES:,} examples, whichever is more. The rank counts independent "
        f"weights. The degree is that of the exact spectrum, with all pixels equal."
    )
    if any(model.runs[0].settings.get("circuit") == "random" for model in models):
        caption += " A random filter is that of the first seed."
    header = ["Model", "Qubits", "Weights", "Rank", *metrics.METRICS, "Degree"]
    page.table("metrics", Table(caption, header, rows))
    add_skipped(page, {label: profiles[label] for label in found})
    if len({id(profiles[label]) for label in found}) > 2:
        caveat = leak_caveat(run for model in models for run in model.runs)
        _add_correlations(page.with_caveat(caveat), models, found)


def add_fourier(page: Page, models: Sequence[Variant], profiles: Mapping[str, Profile]) -> None:
    """Monnet's Fig. 6 and the exact spectra, once for each distinct filter."""
    first_users: dict[int, Variant] = {}
    for model in models:
        first_users.setdefault(id(profiles[model.label]), model)  # Equal filters share a profile.
    distinct = list(first_users.values())
    drawn = [model for model in distinct if profiles[model.label].coefficients is not None]
    key = main_setting(drawn)
    groups = series(drawn[:_MOST_CLOUDS], key).values() if key else [drawn[:_MOST_CLOUDS]]
    parts = [
        group[start : start + _CLOUDS_A_FIGURE]
        for group in groups
        for start in range(0, len(group), _CLOUDS_A_FIGURE)
    ]
    exact = {m.label: own for m in distinct if (own := profiles[m.label].spectrum)}
    if parts or exact:
        page.heading("Fourier analysis")
        page.text(LEAKAGE)
    if exact:
        page.figure(
            "spectra",
            partial(metrics.spectra, exact),
            "The exact spectrum of each filter with all pixels equal to x: the size of each "
            "frequency in x, over the outputs and random weights. Orders are multiples of the "
            "slowest rate at which x turns a gate. A blank is a frequency that the filter does "
            "not have. Terms that also turn with x·x count under their order in x.",
        )
    for number, part in enumerate(parts, 1):
        clouds = {m.label: c for m in part if (c := profiles[m.label].coefficients) is not None}
        caption = CLOUDS if number == 1 else "The same for further filters."
        page.figure(f"fourier-{number}", partial(metrics.coefficient_clouds, clouds), caption)
    if len(drawn) > _MOST_CLOUDS:
        page.text(f"Only the first {_MOST_CLOUDS} of the {len(drawn)} filters are drawn.")


def add_skipped(page: Page, profiles: Mapping[str, Profile]) -> None:
    """Say which metrics are missing, and why."""
    missing: dict[tuple[str, str], list[str]] = {}
    for label, profile in profiles.items():
        for name, reason in profile.skipped.items():
            missing.setdefault((TITLES[name], reason), []).append(label)
    for (title, reason), labels in missing.items():
        whose = f" for {'; '.join(labels)}" if len(profiles) > 1 else ""
        page.text(f"No {title}{whose}. {reason}")


def _degree(profile: Profile) -> float | None:
    """The degree of the exact spectrum in its first variable, as a whole number if it is one."""
    if not profile.spectrum:
        return None
    degree = next(iter(profile.spectrum.degrees.values()))
    return int(degree) if degree.is_integer() else degree


def _metrics(model: Variant, profile: Profile) -> list[Estimate | None]:
    examples = max(model.runs[0].split_sizes["train"], _FEWEST_EXAMPLES)
    dimension = profile.effective_dimension(examples)
    return [profile.expressibility, profile.entangling_capability, dimension]


def _add_correlations(
    page: Page, models: Sequence[Variant], found: dict[str, list[Estimate | None]]
) -> None:
    key = main_setting(models)

    def point(model: Variant) -> metrics.Point:
        tag = f"{model.values[key]:.3g}" if key in model.values else ""
        accuracy = Spread.of(MEASURES["best_val_accuracy"].scores(model))
        assert accuracy  # Only models with a finished run have metrics.
        return tag, found[model.label], accuracy

    points = {name: list(map(point, own)) for name, own in series(models, key).items()}
    page.figure(
        "correlations",
        partial(metrics.correlations, points),
        "Accuracy against each metric, as in Fig. 4 of Monnet et al., with Spearman's ρ and its "
        "uncorrected p-value. Upright bars are standard deviations over seeds, and level ones are "
        "standard errors.",
        f"The numbers give the setting “{key}”." if key else "",
    )
    tests: list[tuple] = []
    for place, metric in enumerate(metrics.METRICS):
        known = [model for model in models if found[model.label][place] is not None]
        values = np.array([found[model.label][place] for model in known])
        for measure in MEASURES["best_val_accuracy"], MEASURES["test_accuracy"]:
            means = [np.mean(measure.scores(model)) for model in known]
            rho, p_value = rank_correlation(values, means) or (None, None)
            tests.append((metric, measure.heading, len(known), rho, p_value))
    adjusted = holm([test[-1] for test in tests])
    page.table(
        "correlations",
        Table(
            "Rank correlations between the metrics and the mean scores, with two-sided p-values "
            "from permutations. Models that share a setting are not independent, so read these "
            "as description.",
            ["Metric", "Score", "Models", "Spearman's ρ", "p", "Holm's p"],
            [[*t[:-1], chance(t[-1]), chance(p)] for t, p in zip(tests, adjusted, strict=True)],
        ),
    )
