"""Text as the tokenizer's pieces, and the ways between pieces and mentions."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from transformers import PreTrainedTokenizerBase

from docie_bench.documents import Document, Entity, Mention, Span
from docie_bench.text import UNSPACED, Locator

Ids = tuple[int, ...]

_INSIDE_A_WORD = re.compile(rf"(?<=[^\W_{UNSPACED}])[^\W_{UNSPACED}]")


def _tokenize(texts: list[str], tokenizer: PreTrainedTokenizerBase, offsets: bool = False) -> Any:
    return tokenizer(
        texts,
        add_special_tokens=False,
        split_special_tokens=True,  # a text that spells "[SEP]" or "<s>" means those characters
        return_offsets_mapping=offsets,
        return_attention_mask=False,
        return_token_type_ids=False,
        verbose=False,
    )


def ids_of(label: str, tokenizer: PreTrainedTokenizerBase) -> Ids:
    return tuple(_tokenize([label], tokenizer)["input_ids"][0])


def ids_of_passages(passages: Iterable[str], tokenizer: PreTrainedTokenizerBase) -> list[list[int]]:
    """Each passage by itself, with any run of whitespace read as one space."""
    texts = [" ".join(passage.split()) for passage in passages]
    return list(_tokenize(texts, tokenizer)["input_ids"]) if texts else []


class Pieces(Locator):
    """Depends on the document's text alone: its tokens may be cut where the gold mentions are."""

    def __init__(
        self,
        document: Document,
        tokenizer: PreTrainedTokenizerBase,
        limit: int = 0,
        as_read: Callable[[str], str] = str,
    ) -> None:
        """Keeps the first `limit` pieces; all of them for 0. `as_read` must keep offsets."""
        super().__init__(document)
        self._gap = len(document.separator)
        self.read = as_read(self.text)
        # Runs of whitespace are read as one space, and offsets are mapped back over them.
        words = list(re.finditer(r"\S+", self.read))
        origin = [place for word in words for place in range(word.start(), word.end() + 1)]
        encoded = _tokenize([" ".join(word[0] for word in words)], tokenizer, offsets=True)
        self.ids: Ids = tuple(encoded["input_ids"][0][: limit or None])
        self.cut = len(encoded["input_ids"][0]) - len(self.ids)
        offsets = encoded["offset_mapping"][0][: len(self.ids)]
        self.starts = [origin[start] for start, _ in offsets]
        """Offsets into `text`. A piece may take in the space before it, or share a character."""
        self.ends = [origin[end] for _, end in offsets]

    def span_of(self, mention: Mention) -> Span | None:
        """The pieces that a gold mention touches, if they were all kept."""
        if mention.span is None or not self.ids:
            return None
        start = self._token_starts[mention.span[0]]
        end = self._token_starts[mention.span[1]] - self._gap
        first, last = bisect_right(self.ends, start), bisect_left(self.starts, end)
        is_whole = not self.cut or end <= self.ends[-1]
        return (first, last) if first < last and is_whole else None

    def spans_of(self, entity: Entity) -> list[Span]:
        return sorted({span for mention in entity.mentions if (span := self.span_of(mention))})

    def mention(self, span: Span, kind: str = "") -> Mention | None:
        """The document's own text for some pieces; None if that is blank."""
        start, end = self.starts[span[0]], self.ends[span[1] - 1]
        return self.mention_at(start, end, kind)

    @cached_property
    def places(self) -> dict[int, list[int]]:
        places: dict[int, list[int]] = {}
        for place, piece in enumerate(self.ids):
            places.setdefault(piece, []).append(place)
        return places

    def is_word_border(self, place: int) -> bool:
        """Whether a mention can start before piece `place`, or end there."""
        if place in (0, len(self.ids)):
            return True
        before, after = self.ends[place - 1], self.starts[place]
        return before <= after and not _INSIDE_A_WORD.match(self.text, before)

    def find(self, ids: Ids, written: str, kind: str = "") -> Mention | None:
        """The first place with these pieces, as whole words if possible, or else with this text."""
        spans = [
            (p, p + len(ids))
            for p in self.places.get(ids[0], ())
            if self.ids[p : p + len(ids)] == ids
        ]
        if spans:
            return self.mention(
                max(spans, key=lambda span: sum(map(self.is_word_border, span))), kind
            )
        start = self.read.find(written)
        return self.mention_at(start, start + len(written), kind) if start >= 0 else None
