"""How the variants of a sweep fall into lines on a plot."""

from collections import defaultdict
from collections.abc import Sequence

from qiskit_qccnn.experiments.sweep import Variant, label


def numeric_settings(models: Sequence[Variant]) -> list[str]:
    """The settings that are a number in every model and vary, those with most values first."""
    values = {
        key: {model.values[key] for model in models}
        for key in (models[0].values if models else [])
        if all(type(model.values.get(key)) in (int, float) for model in models)
    }
    varied = [key for key in values if len(values[key]) > 1 and _has_line(models, key)]
    return sorted(varied, key=lambda key: -len(values[key]))


def series(models: Sequence[Variant], key: str | None) -> dict[str, list[Variant]]:
    """The models that differ only in ``key``, in its order, named by the settings they share."""
    if key is None:
        return {model.label: [model] for model in models}
    groups = defaultdict(list)
    for model in models:
        others = {
            name: value
            for name, value in model.values.items()
            if name != key and any(other.values.get(name) != value for other in models)
        }
        groups[label(others, None, [])].append(model)
    return {name: sorted(own, key=lambda model: model.values[key]) for name, own in groups.items()}


def _has_line(models: Sequence[Variant], key: str) -> bool:
    return 2 * len(series(models, key)) <= len(models)
