"""What the commands say about a run."""

import sys
from typing import TYPE_CHECKING

from qiskit_qccnn.cli.flags import as_flags
from qiskit_qccnn.cli.hardware import describe_report

if TYPE_CHECKING:
    from qiskit_qccnn.experiments import Epoch, Run
    from qiskit_qccnn.hardware.record import DeviceReport

_GRADIENTS = {
    "backprop": "backpropagation through the torch simulator",
    "shift": "the shift rule",
    "spsa": "SPSA",
}


def report_epoch(epoch: Epoch) -> None:
    """Print one line of progress."""
    line = (
        f"Epoch {epoch.epoch:3}: loss {epoch.train_loss:.3f}, accuracy {epoch.train_accuracy:.3f}; "
        f"validation loss {epoch.val_loss:.3f}, accuracy {epoch.val_accuracy:.3f}"
    )
    if epoch.val_auc is not None:
        line += f", AUC {epoch.val_auc:.3f}"
    print(line, file=sys.stderr)


def summary(run: Run, report: DeviceReport | None = None) -> str:
    """The results of a run, in a few lines."""
    sizes = ", ".join(f"{count:,} {split}" for split, count in run.split_sizes.items())
    if run.folds:
        train, val, test = (run.split_sizes[split] for split in ("train", "val", "test"))
        sizes = f"{test:,} tested once each; a fold has about {train:,} train, {val:,} val"
    elif fold := run.settings.get("fold"):
        sizes += f", in fold {fold} alone"
    lines = {"Data": f"{run.settings['dataset']}: {sizes}"}
    if run.split_by:
        lines["Split by"] = run.split_by
    lines |= _scores(run)
    lines |= _training(run) | describe_report(report) if report else _execution(run)
    lines["Saved in"] = str(run.folder)
    if run.folds:
        lines["Saved in"] += f", with a model in each of its {len(run.folds)} folds' folders"
    text = [f"{name:21}{value}" for name, value in lines.items()]
    if run.one_answer:
        text.insert(0, _one_answer(run))
    return "\n".join([*text, *(f"Note: {as_flags(note)}" for note in run.notes)])


def _one_answer(run: Run) -> str:
    answer = ""
    if not run.task.multilabel:
        totals = [sum(column) for column in zip(*run.test.confusion, strict=True)]
        answer = f", {run.task.classes[totals.index(run.test.count)]!r},"
    return (
        f"The model gave the same answer{answer} to all {run.test.count:,} test images, so its "
        f"accuracy shows no skill."
    )


def _scores(run: Run) -> dict[str, str]:
    test = run.test
    beside = f"majority class {test.majority_rate:.3f}, balanced {_number(test.balanced_accuracy)}"
    lines = {
        "Validation accuracy": f"{run.val_accuracy:.3f} {_chosen_epoch(run)}",
        "Validation AUC": _number(run.val_auc),
        "Test accuracy": f"{test.accuracy:.3f} ({beside})",
        "Test AUC": _number(test.auc),
    }
    if test.auc_interval:
        low, high = test.auc_interval
        repeated = test.patients and test.patients < test.count
        over = f", over {test.patients:,} patients" if repeated else ""
        lines["Test AUC"] += f" (95% interval {low:.3f} to {high:.3f}{over})"
    if run.folds:
        lines["AUC of each fold"] = ", ".join(_number(fold.test_auc) for fold in run.folds)
    if run.task.binary and not test.positive_class:
        recalls = ", ".join(
            f"{_number(value)} for {name!r}" for name, value in test.recalls.items()
        )
        lines["Recall"] = f"{recalls} (--positive-class says which is the sensitivity)"
    else:
        about = f"for {test.positive_class!r}" if test.positive_class else "means over the classes"
        specificity = f"specificity {_number(test.specificity)}"
        lines["Sensitivity"] = f"{_number(test.sensitivity)}, {specificity} ({about})"
    if run.thresholds:
        thresholds = ", ".join(f"{value:.3f} for {k!r}" for k, value in run.thresholds.items())
        lines["Thresholds"] = f"{thresholds}, fitted on the validation split"
    if run.task.binary:
        rows = enumerate(zip(run.task.classes, test.confusion, strict=True))
        lines["Correct"] = ", ".join(f"{row[k]} of {sum(row)} {name!r}" for k, (name, row) in rows)
    return lines


def _chosen_epoch(run: Run) -> str:
    if run.folds:
        return f"on average, in epochs {', '.join(str(fold.best_epoch) for fold in run.folds)}"
    rank = "last" if run.settings["best_by"] == "last" else "best"
    if count := run.settings.get("device_epochs"):
        return f"in epoch {run.best_epoch}, the {rank} of the {count} on the device"
    return f"in epoch {run.best_epoch}, the {rank} of {len(run.history)}"


def _training(run: Run) -> dict[str, str]:
    """Where the epochs of a run on a device took place."""
    execution, settings = run.execution, run.settings
    noise = f"under {execution.calibration}"
    if not execution.calibration:
        noise = "without noise, because the filter is too wide to simulate it"
    parts = []
    if local := settings["epochs"] - settings["device_epochs"]:
        parts.append(f"{local} simulated {noise}")
    if settings["device_epochs"]:
        gradients = f", by {_GRADIENTS[execution.gradients]}" if execution.gradients else ""
        parts.append(f"{settings['device_epochs']} on {settings['backend']}{gradients}")
    return {"Epochs": "; then ".join(parts), "Tested on": settings["backend"]}


def _execution(run: Run) -> dict[str, str]:
    execution, usage = run.execution, run.execution.usage
    backend = run.settings["backend"] if usage.jobs else "torch"
    lines = {"Ran on": f"{backend} ({execution.device}) in {execution.seconds:.1f} s"}
    if execution.qubits:
        lines["Noise"] = f"{execution.calibration}, qubits {', '.join(map(str, execution.qubits))}"
    if usage.jobs:
        work = f"{usage.rows:,} rows in {usage.jobs:,} jobs for {usage.windows:,} windows"
        lines["Circuits"] = work + (f", {usage.shots:,} shots" if usage.shots else "")
        if execution.gradients:
            lines["Gradients"] = _GRADIENTS[execution.gradients]
    return lines


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
