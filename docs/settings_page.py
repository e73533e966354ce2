"""Writes settings.md from the declared settings: ``python docs/settings_page.py``."""

from pathlib import Path

from qiskit_qccnn._settings import settings_of
from qiskit_qccnn.circuits.settings import CIRCUITS
from qiskit_qccnn.experiments.settings import JobSettings
from qiskit_qccnn.hardware.settings import Spending
from qiskit_qccnn.models import MODELS

INTRODUCTION = """\
<!-- settings_page.py writes this page. Edit the settings where they are declared. -->

# Settings

Each setting is a key of a [job file](commands.md#job-files), an argument of `workflows.run`, and a
flag with `-` for `_`. A [model or a circuit](#models-and-circuits) can bring other defaults. The
digits bring a `batch_size` of 32 and a `learning_rate` of 0.02.

What may be spent on an IBM device is no key of a job file, so that a file can never agree to it.
"""


def table(header: list[str], rows: list[list[str]]) -> str:
    """A table in Markdown."""
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def code(value: object) -> str:
    """A value as a job file spells it."""
    return f"`{value:.3g}`" if isinstance(value, float) else f"`{str(value).lower()}`"


def catalogue(kind: str, entries: dict) -> str:
    """The keys that each model or circuit reads, and the defaults that it brings."""
    rows = []
    for name, entry in entries.items():
        keys = sorted(entry.reads & JobSettings.model_fields.keys())
        presets = [f"`{key}` {code(value)}" for key, value in entry.presets.items()]
        rows.append([code(name), ", ".join(map(code, keys)), ", ".join(presets)])
    return table([kind, "Keys that it reads", "Defaults that it brings"], rows)


def page() -> str:
    """The whole page."""
    sections: dict[str, list[list[str]]] = {}
    for setting in settings_of(JobSettings, Spending):
        name = code(setting.name)
        if "/" in (setting.flag.names or ""):
            name += f" ({code(setting.flag.names)})"
        default = setting.default and code(setting.default)
        sections.setdefault(setting.section, []).append([name, default, setting.help])
    parts = [INTRODUCTION]
    for title, rows in sections.items():
        parts += f"## {title}\n", table(["Key", "Default", "Meaning"], rows)
    parts += "## Models and circuits\n", catalogue("Model", MODELS), catalogue("Circuit", CIRCUITS)
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
