"""Makes datasets in random layouts, with random labels and patients that no name gives away."""

import csv
import string
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image

SIDE = 10
PLACES = ["column", "second sheet", "folder", "folder name", "file name", "array"]


@dataclass
class Layout:
    """A dataset on disk, and the patient of each image by its number."""

    dataset: str
    description: str
    patients: list[int]


def number_of(image):
    """Each image carries its own number in two pixels, so that no name is needed to find it."""
    high, low = ((image.flatten()[:2] + 1) * 127.5).round().int().tolist()
    return 256 * high + low


class _Maker:
    def __init__(self, root, seed, has_patients):
        self.root, self.rng = Path(root), np.random.default_rng([seed, has_patients])
        rng = self.rng
        self.classes = self.pick(
            [["a", "b"], ["benign", "malignant"], ["0", "1"], ["CNV", "DME", "NORMAL"]]
        )
        count = int(rng.integers(6, 14)) * len(self.classes)
        if has_patients:
            most = int(rng.integers(2, 8))
            sizes = np.full(count, most) if self.chance(0.5) else rng.integers(1, most + 2, count)
        else:
            sizes = np.ones(count * int(rng.integers(2, 5)), int)
        self.patient = np.repeat(np.arange(len(sizes)), sizes)
        self.nth = np.concatenate([np.arange(size) for size in sizes])
        self.count = len(self.patient)
        self.by_patient = self.chance(0.75)
        if self.by_patient:
            self.label = rng.permutation(np.arange(len(sizes)) % len(self.classes))[self.patient]
        else:
            self.label = rng.permutation(np.arange(self.count) % len(self.classes))
        self.alike = self.chance(0.5)
        self.gap = self.pick("_-. ")
        self.ids = self.identifiers(len(sizes))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share):
        return self.rng.random() < share

    def word(self):
        """Nonsense, so that no list of names could know it."""
        return "".join(self.pick("bdfgklmprz") + self.pick("aeiou") for _ in range(3))

    def identifiers(self, count, styles=None):
        rng, prefix = self.rng, self.pick([self.word(), self.pick(string.ascii_uppercase)])
        style = self.pick(styles or ["counted", "padded", "large", "hash", "two parts", "letters"])
        large = rng.choice(9 * 10**5, count, replace=False) + 10**5
        return {
            "counted": [f"{prefix}{k + 1}" for k in rng.permutation(count)],
            "padded": [f"{prefix}{self.gap}{k:04}" for k in rng.permutation(count)],
            "large": [str(k) for k in large],
            "hash": [rng.bytes(5).hex() for _ in range(count)],
            "two parts": [f"{rng.integers(10, 14)}{self.gap}{k}" for k in large],
            "letters": [self.word() + self.word() for _ in range(count)],
        }[style]

    def pixels(self):
        images = self.rng.integers(256, size=(self.count, SIDE, SIDE))
        if self.alike:
            own = self.rng.integers(256, size=(self.count, SIDE, SIDE))
            images = (images + own[self.patient]) // 2
        images[:, 0, 0], images[:, 0, 1] = np.divmod(np.arange(self.count), 256)
        return images.astype(np.uint8)

    def bystanders(self):
        """Columns about the patients that do not name them."""
        rng, patients = self.rng, self.patient.max() + 1
        columns = {
            self.pick(["age", "Age (years)", "Alter"]): rng.integers(20, 90, patients),
            "sex": rng.choice(["F", "M"], patients),
            "scanner": rng.choice([f"MR-{k}T" for k in range(rng.integers(2, 6))], patients),
            "site": rng.choice([self.word() for _ in range(rng.integers(2, 9))], patients),
            "bmi": rng.normal(25, 4, patients).round(1),
            "date": [f"2021-{m:02}-{d:02}" for m, d in rng.integers(1, 13, (patients, 2))],
        }
        return {
            name: [values[patient] for patient in self.patient]
            for name, values in columns.items()
            if self.chance(0.4)
        }

    def paths(self, place, has_class_folders):
        whose = [self.ids[patient] for patient in self.patient]
        serial = self.identifiers(self.count, ["counted", "padded", "large", "hash"])
        word = self.pick(["", "slice", self.word()])
        nth = [f"{word}{k}" for k in self.nth]
        names = serial
        if place == "file name":
            parts = [whose, self.pick([nth, nth, serial])]
            if self.chance(0.3):
                parts.append([self.word()] * self.count)
            if self.chance(0.2):
                parts.append([self.classes[label] for label in self.label])
            parts = [parts[k] for k in self.rng.permutation(len(parts))]
            names = [self.gap.join(own) for own in zip(*parts, strict=True)]
        elif place in ("folder", "folder name") and self.chance(0.5):
            names = nth
        levels = []
        for _ in range(self.rng.integers(3)):
            choices = [self.word() for _ in range(self.rng.integers(1, 4))]
            chosen = self.rng.integers(len(choices), size=self.count)
            levels.append([choices[k] for k in chosen[self.patient if self.chance(0.5) else ...]])
        if place == "folder name":
            whose = [f"{who}{self.gap}{self.pick(['L', 'R'])}" for who in whose]
        if place in ("folder", "folder name"):
            levels.insert(self.rng.integers(len(levels) + 1), whose)
        if has_class_folders:
            levels.insert(0, [self.classes[label] for label in self.label])
        return ["/".join(parts) + ".png" for parts in zip(*levels, names, strict=True)]

    def sheet(self, name, columns):
        names = [list(columns)[k] for k in self.rng.permutation(len(columns))]
        order = self.rng.permutation(self.count) if self.chance(0.5) else range(self.count)
        encoding = self.pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        with open(self.root / name, "w", newline="", encoding=encoding) as file:
            writer = csv.writer(file, delimiter=self.pick(",;\t"))
            writer.writerow(names)
            writer.writerows([columns[name][row] for name in names] for row in order)

    def write(self, place):
        self.root.mkdir(parents=True)
        whose = {self.word(): [self.ids[patient] for patient in self.patient]}
        if place == "array" or (place is None and self.chance(0.1)):
            arrays = self.bystanders() | (whose if place else {})
            np.savez(self.root / "set.npz", images=self.pixels(), labels=self.label, **arrays)
            return str(self.root / "set.npz")
        has_class_folders = place != "column" and self.chance(0.5)
        paths = self.paths(place, has_class_folders)
        for path, pixels in zip(paths, self.pixels(), strict=True):
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(pixels).save(self.root / path)
        names = [Path(path).name for path in paths]
        if len(set(names)) == self.count:
            paths = self.pick([paths, names, [name.removesuffix(".png") for name in names]])
        files = {self.pick(["file", "image_id", self.word()]): paths}
        if not has_class_folders:
            labels = {"label": [self.classes[label] for label in self.label]}
            own = whose if place == "column" else {}
            self.sheet("labels.csv", files | labels | own | self.bystanders())
        if place == "second sheet" or self.chance(0.2):
            own = whose if place == "second sheet" else {}
            self.sheet(f"{self.word()}.csv", files | own | self.bystanders())
        return str(self.root)


def random_layout(root, seed, has_patients):
    maker = _Maker(root, seed, has_patients)
    place = PLACES[seed % len(PLACES)] if has_patients else None
    dataset = maker.write(place)
    description = (
        f"seed {seed}: patients like {maker.ids[0]!r} in {place}, labels by "
        f"{'patient' if maker.by_patient else 'image'}, {'alike' if maker.alike else 'not alike'}"
    )
    return Layout(dataset, description, maker.patient.tolist())


def parted_patients(layout, data):
    """The patients that are in more than one split."""
    splits = {}
    for name in "train", "val", "test":
        for image in getattr(data, name).images:
            splits.setdefault(layout.patients[number_of(image)], set()).add(name)
    assert len(splits) == len(set(layout.patients)), layout.description
    return [patient for patient, own in splits.items() if len(own) > 1]
