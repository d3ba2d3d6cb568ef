"""Where two entities are mentioned near each other, which bounds the pairs of a large document."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docie_bench.zoo.parts.batching import runs
from docie_bench.zoo.parts.words import Integers

MOST_ENTITIES = 200
"""In a document with no more, every pair is scored."""
REACH = 32
"""In a larger one, only the pairs that are somewhere within so many mentions of each other."""
LEFT_OUT = (
    f"pairs of entities that were not scored, since their document has over {MOST_ENTITIES} and "
    f"they are never within {REACH} mentions of each other"
)


class Meetings(NamedTuple):
    """Sorted by link, an unordered pair of entities, and a link's own from the nearest."""

    mentions: Integers
    """(meetings, 2): the earlier mention, and the later."""
    link_of: Integers
    links: Integers
    """(links, 2), sorted."""

    @property
    def is_near(self) -> NDArray[np.bool_]:
        return self.mentions[:, 1] - self.mentions[:, 0] <= REACH

    @property
    def ranks(self) -> Integers:
        """Each one's place among its link's."""
        return np.arange(len(self.link_of)) - self.link_of.searchsorted(self.link_of)

    def only(self, is_kept: NDArray[np.bool_]) -> "Meetings":
        used, link_of = np.unique(self.link_of[is_kept], return_inverse=True)
        return Meetings(self.mentions[is_kept], link_of, self.links[used])


def meetings_of(entities: Integers) -> Meetings:
    """From each mention's entity, in text order. Of a link that is never near, its nearest.

    A mention meets the later ones up to its entity's next.
    """
    count, by_entity = len(entities), np.argsort(entities, kind="stable")
    following = np.full(count, count)
    is_followed = entities[by_entity[:-1]] == entities[by_entity[1:]]
    following[by_entity[:-1][is_followed]] = by_entity[1:][is_followed]
    if count - is_followed.sum() > MOST_ENTITIES:
        following = np.minimum(following, np.arange(count) + REACH + 1)
    later, earlier = runs(np.arange(count) + 1, following)

    size = int(entities.max(initial=0)) + 1
    ends = entities[earlier], entities[later]
    codes, link_of = np.unique(np.minimum(*ends) * size + np.maximum(*ends), return_inverse=True)
    order = np.lexsort((later - earlier, link_of))
    every = Meetings(
        np.stack([earlier, later], axis=1)[order],
        link_of[order],
        np.stack(np.divmod(codes, size), axis=1),
    )
    return every.only(every.is_near | (every.ranks == 0))
