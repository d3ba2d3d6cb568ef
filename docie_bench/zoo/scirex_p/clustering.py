"""Complete linkage, cut where the mean silhouette is highest."""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from docie_bench.zoo.parts.words import Floats, Integers


def clusters_of(distances: Floats, counts: Integers) -> Integers:
    """A cluster's number for each string, which stands for `counts` mentions.

    The tree is built once. Strings that are as far apart as can be, at 1, are never joined.
    """
    strings = np.arange(len(counts))
    owners, sizes = strings.copy(), counts.astype(float)
    sums = distances.astype(float) * counts  # from each string to each cluster's mentions
    best, best_score, columns = owners.copy(), -np.inf, strings.tolist()
    merges = linkage(squareform(distances, checks=False), "complete") if len(counts) > 2 else ()
    for first, second, height, _ in merges:
        means, own = sums / sizes.clip(min=1), sizes[owners]
        means[:, sizes == 0] = means[strings, owners] = np.inf
        inner, outer = sums[strings, owners] / (own - 1).clip(min=1), means.min(axis=1)
        score = counts @ ((outer - inner) / np.maximum(outer, inner).clip(min=1e-12) * (own > 1))
        if score > best_score:
            best, best_score = owners.copy(), score
        if height >= 1:
            break
        kept, joined = columns[int(first)], columns[int(second)]
        columns.append(kept)
        owners[owners == joined] = kept
        sums[:, kept] += sums[:, joined]
        sizes[[kept, joined]] = sizes[kept] + sizes[joined], 0
    return np.unique(best, return_inverse=True)[1]
