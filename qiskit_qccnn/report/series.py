"""How the variants of a sweep fall into lines on a plot."""

from collections import defaultdict
from collections.abc import Sequence

from qiskit_qccnn.experiments.sweep import Variant, label


def numeric_settings(models: Sequence[Variant]) -> list[str]:
    """The settings that vary and are a number wherever they are read, the most varied first."""
    counts = {}
    for key in dict.fromkeys(key for model in models for key in model.values):
        readers = [model for model in models if key in model.values]
        if all(type(model.values[key]) in (int, float) for model in readers):
            values = {model.values[key] for model in readers}
            # It makes lines only if, on average, two models or more differ in nothing else.
            if len(values) > 1 and 2 * len(series(readers, key)) <= len(readers):
                counts[key] = len(values)
    return sorted(counts, key=lambda key: -counts[key])


def main_setting(models: Sequence[Variant]) -> str | None:
    """The most varied of those settings, if there is any."""
    return next(iter(numeric_settings(models)), None)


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
    lines: dict[str, list[Variant]] = {}
    for settings, own in groups.items():
        name = _given_name(own, key)
        ordered = sorted(own, key=lambda model: model.values.get(key, 0))
        lines[name if name and name not in lines else settings] = ordered
    return lines


def _given_name(models: Sequence[Variant], key: str) -> str | None:
    """The name that the user gave all these models, if any, without their values of ``key``."""
    names = set()
    for model in models:
        if model.label == label(model.values, None, []):
            return None
        setting = label({key: model.values.get(key)}, None, [])
        names.add(", ".join(part for part in model.label.split(", ") if part != setting))
    return names.pop() if len(names) == 1 else None
