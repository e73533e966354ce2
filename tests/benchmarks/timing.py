"""How the benchmarks time things and print them."""

import os
import platform
import statistics
import time
from importlib.metadata import PackageNotFoundError, version


def median_ms(step, seconds=1.0, at_least=3):
    """The median time of ``step``, after a warm-up, over about ``seconds``."""
    time.sleep(0.1)  # lets another library's threads stop spinning
    step()
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < at_least or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def race(steps, rounds=5):
    """Each ``(step, scale)``'s time, as the median over rounds in which they take turns.

    Taking turns spreads a shared machine's slow spells over all of them.
    """
    times = {name: [] for name in steps}
    for _ in range(rounds):
        for name, (step, scale) in steps.items():
            if sum(times[name]) / scale < 1500:  # a slow peer is measured well enough by now
                times[name].append(scale * median_ms(step, 0.25, 1))
    return {name: statistics.median(own) for name, own in times.items()}


def figure(value):
    """Three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def print_row(*cells):
    print("|", " | ".join(c if isinstance(c, str) else figure(c) for c in cells), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_versions(*packages):
    found = []
    for package in ("torch", "qiskit", *packages):
        try:
            found.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            found.append(f"{package} not installed")
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores;", ", ".join(found))
