"""Timing things side by side. Run the benchmarks on an idle machine."""

import statistics
import time


def take_turns(contenders, rounds):
    """Median seconds of each callable, after a round to warm up.

    They alternate, so that a change in the machine's load hits all alike.
    """
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(own[1:]) for name, own in seconds.items()}
