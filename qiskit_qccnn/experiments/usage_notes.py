"""How to use an exported model, for a program that has nothing but its file."""

import json

from qiskit_qccnn.data import Preprocessing, Task
from qiskit_qccnn.experiments.classifier import Classifier

INPUT, OUTPUT = "images", "logits"


def usage_notes(model: Classifier, filter_source: str) -> tuple[str, dict[str, str]]:
    """The notes in words, and the same as JSON by key. They name no image or patient."""
    preprocessing, task = model.preprocessing, model.task
    steps, rule = _steps(preprocessing), _decision_rule(task)
    shape = ", ".join(map(str, model.architecture.input_shape))
    paragraphs = [
        f"The input '{INPUT}' is float32, with the shape (batch, {shape}). Prepare each image so:",
        *(f"{number}. {step}" for number, step in enumerate(steps, 1)),
        f"The output '{OUTPUT}' has a column for each entry of the metadata's 'classes'.",
        rule,
        filter_source,
    ]
    fields = {
        "preprocessing": preprocessing.model_dump(mode="json", exclude={"trained_on", "reader"})
        | {"steps": steps},
        "classes": task.classes,
        "decision": {
            "activation": "sigmoid" if task.multilabel else "softmax",
            "rule": "above_zero" if task.multilabel else "argmax",
            "positive": task.positive,
            "text": rule,
        },
        "filter": filter_source,
    }
    return "\n".join(paragraphs), {key: json.dumps(value) for key, value in fields.items()}


def _decision_rule(task: Task) -> str:
    if task.multilabel:
        rule = "Each class whose logit is above 0 is predicted. Its probability is the sigmoid."
    else:
        rule = "The class with the largest logit is predicted. The probabilities are the softmax."
    return f"{rule} Any threshold that was fitted in training is part of the logits."


def _steps(preprocessing: Preprocessing) -> list[str]:
    """What ``Preprocessing`` does to a decoded image, in its order."""
    steps = [_reading(preprocessing)]
    if len(preprocessing.size) == 2 and not preprocessing.separate_channels:
        mode, (height, width) = "RGB" if preprocessing.channels == 3 else "L", preprocessing.size
        steps[0] += (
            f" For an 8-bit PNG, JPEG, TIFF or BMP file, first apply Pillow's convert('{mode}') "
            f"and resize(({width}, {height}), BILINEAR), which round to whole grey levels."
        )
    if given := preprocessing.pixel_range:
        steps.append(_rescaling(preprocessing, *given))
    if window := preprocessing.window:
        steps.append(f"Clip the values to [{window[0]:.9g}, {window[1]:.9g}].")
    if preprocessing.separate_channels:
        steps.append(f"Keep the {preprocessing.channels} channels apart, in their order.")
    elif preprocessing.channels == 3:
        steps.append("Order the channels red, green, blue. Repeat a grey image three times.")
    else:
        steps.append("Turn a colour image grey, as 0.299 red + 0.587 green + 0.114 blue.")
    steps += _resizing(preprocessing)
    centre, spread = (json.dumps(each) for each in (preprocessing.centre, preprocessing.spread))
    by_channel = ", channel by channel" if preprocessing.separate_channels else ""
    return [*steps, f"Subtract {centre} and divide by {spread}{by_channel}."]


def _reading(preprocessing: Preprocessing) -> str:
    if preprocessing.grey_levels and (preprocessing.window or preprocessing.pixel_range):
        return "Read the picture as it is displayed, as floats. One of 16 bits keeps its values."
    if preprocessing.grey_levels:
        return (
            "Read the picture as it is displayed, as floats from 0 for black to 255 for white. "
            "Divide one of 16 bits by 257."
        )
    return (
        "Read the values as floats in the file's own units, after any slope and intercept. "
        "For CT those are Hounsfield units."
    )


def _rescaling(preprocessing: Preprocessing, black: float, white: float) -> str:
    ranges = preprocessing.expected.ranges
    low, high = min(own[0] for own in ranges), max(own[1] for own in ranges)
    return (
        f"Clip the values to [{black:.9g}, {white:.9g}], and map that range linearly onto "
        f"[{low:.9g}, {high:.9g}]. For an image of 8 bits that cannot hold that range, take "
        f"[0, 255] in its place."
    )


def _resizing(preprocessing: Preprocessing) -> list[str]:
    size = " x ".join(map(str, preprocessing.size))
    method = "by linear interpolation that averages when it shrinks, as Pillow's BILINEAR does"
    if len(preprocessing.size) == 2:
        return [f"Stretch the image to {size} pixels (height x width), {method}."]
    voxel = "the finest voxels at which it all fits"
    if preprocessing.spacing:
        voxel = f"voxels of {preprocessing.spacing:.9g} mm"
    elif preprocessing.proportions:
        voxel += f", with sides in the proportions {json.dumps(preprocessing.proportions)}"
    background = "the window's lower end" if preprocessing.window else "the channel's lowest value"
    return [
        f"Stretch an array that has no spacing to {size} voxels, {method}.",
        f"Turn a NIfTI or DICOM volume so that its axes run right, front and up (RAS). Resample it "
        f"in the same way to {voxel}. Cut or pad it around its middle to {size}, "
        f"with {background}.",
    ]
