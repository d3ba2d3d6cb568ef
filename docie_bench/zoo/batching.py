"""Grouping examples of similar size, so that little of a batch is padding."""

from collections.abc import Iterable, Sequence


def within_budget(indices: Iterable[int], sizes: Sequence[int], budget: int) -> list[list[int]]:
    """Batches, largest examples first, of at most `budget` padded tokens or else one example."""
    batches: list[list[int]] = []
    for index in sorted(indices, key=lambda index: -sizes[index]):
        if batches and (len(batches[-1]) + 1) * sizes[batches[-1][0]] <= budget:
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches
