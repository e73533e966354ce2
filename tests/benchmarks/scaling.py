"""Start-up time, memory, growth with the batch, and the trainer's overhead. Needs Linux."""

import multiprocessing
import resource
import time
from dataclasses import replace
from itertools import pairwise

import torch
from cases import CORE, FURTHER, MELANOMA, RX, Workload
from timing import figure, print_header, print_row, print_versions, race

from qiskit_qccnn.data import Split
from qiskit_qccnn.experiments.training import Trainer

DEEP, WIDE = CORE[3], CORE[6]
STARTED = [RX, DEEP, FURTHER[0], FURTHER[-1], WIDE, *MELANOMA]
WEIGHED = [
    MELANOMA[1],
    replace(MELANOMA[1], images=(32, 1, 64, 64)),
    *(replace(case, images=(64, 1, 224, 224), stride=1) for case in (RX, DEEP, MELANOMA[0])),
]


def first_step(number):
    """Seconds to the first result and to the first gradient, and the process's peak in MB."""
    case = (STARTED + WEIGHED)[number]
    images, start = torch.rand(case.images), time.perf_counter()
    maps = case.layer()(images)
    result = time.perf_counter() - start
    maps.square().mean().backward()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return result, time.perf_counter() - start, peak


def in_new_process(method, case):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply(first_step, [(STARTED + WEIGHED).index(case)])


def start_up():
    print_header("Circuit", "Constructed to first result (s)", "To first gradient (s)")
    for case in STARTED:
        # A fork of this process, which has imported everything and run nothing.
        print_row(case.name, *in_new_process("fork", case)[:2])


def memory():
    print_header("Circuit", "Images", "First step (s)", "Peak of the process (MB)")
    for case in WEIGHED:
        count, _, *sides = case.images
        print_row(
            case.name, f"{count} of {sides[0]}×{sides[1]}", *in_new_process("spawn", case)[1:]
        )


def growth():
    print_header("Circuit", "Images", "Times (ms)", "Growth")
    for case, counts in [
        (RX, (8, 80, 800, 8000)),
        (DEEP, (8, 80, 800, 8000)),
        (WIDE, (1, 10, 100)),
        (replace(MELANOMA[1], images=(1, 1, 28, 28)), (1, 10, 100)),
    ]:
        works = [Workload(replace(case, images=(n, *case.images[1:]))) for n in counts]
        times = list(race({work: (work.step, 1) for work in works}, rounds=3).values())
        factors = [f"{figure(b / a)}×" for a, b in pairwise(times)]
        print_row(
            case.name, *(", ".join(c) for c in (map(str, counts), map(figure, times), factors))
        )


def overhead(case, batch_size):
    """An epoch in the trainer, in a bare loop with the same optimiser, and in the layer alone."""
    train, val = (
        Split(torch.rand(n, *case.images[1:]), torch.randint(2, (n,)), []) for n in (546, 78)
    )
    layer = case.layer()
    slope = torch.ones_like(layer(train.images[:batch_size]))
    network = torch.nn.Sequential(layer, torch.nn.Flatten(), torch.nn.Linear(slope[0].numel(), 2))
    trainer = Trainer(network, train, val, batch_size=batch_size, learning_rate=1e-3, seed=0)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, fused=True)

    def bare():
        for batch in torch.randperm(len(train.images)).split(batch_size):
            optimiser.zero_grad()
            logits = network(train.images[batch])
            torch.nn.functional.cross_entropy(logits, train.labels[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            return (network(val.images).argmax(1) == val.labels).float().mean().item()

    def layer_alone():
        for images in train.images.split(batch_size):
            layer.weight.grad = None
            layer(images).backward(slope[: len(images)])
        with torch.no_grad():
            layer(val.images)

    steps = trainer.run_epoch, bare, layer_alone
    ours, theirs, inside = race({step: (step, 1) for step in steps}, rounds=7).values()
    ratio = f"{(ours - inside) / (theirs - inside):.2f}"
    print_row(case.name, str(batch_size), inside, ours - inside, theirs - inside, ratio)


def main():
    print_versions()
    start_up()
    memory()
    growth()
    print_header("Circuit", "Batch", "Layer (ms)", "Rest, trainer", "Rest, bare loop", "Ratio")
    for batch_size in 8, 32:
        overhead(RX, batch_size)


if __name__ == "__main__":
    main()
