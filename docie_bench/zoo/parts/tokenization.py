"""A document as subwords, words and sentences, with the mappings between them.

All depend on the text alone. A reader's own tokens may be cut where the gold mentions are, and
would give the labels away. Every span excludes its end.
"""

import hashlib
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docie_bench.documents import Document, Mention, Schema, Span
from docie_bench.tasks import without_labels
from docie_bench.text import UNSPACED, Locator, word_spans
from docie_bench.zoo.parts.batching import Integers

Ids = tuple[int, ...]

NO_STRING = 0
"""The key of a span that would run past the end of the text."""

_INSIDE_A_WORD = re.compile(rf"(?<=[^\W_{UNSPACED}])[^\W_{UNSPACED}]")
HASH_MULTIPLIER = 1_000_000_007


def _tokenize(texts: list[str], tokenizer: Any, offsets: bool = False) -> Any:
    return tokenizer(
        texts,
        add_special_tokens=False,
        split_special_tokens=True,  # a text that spells "[SEP]" or "<s>" means those characters
        return_offsets_mapping=offsets,
        return_attention_mask=False,
        return_token_type_ids=False,
        verbose=False,
    )


def subword_ids(text: str, tokenizer: Any) -> Ids:
    return tuple(_tokenize([text], tokenizer)["input_ids"][0])


def passage_ids(passages: Iterable[str], tokenizer: Any) -> list[list[int]]:
    """Each passage is tokenised by itself, with any run of whitespace read as one space."""
    texts = [" ".join(passage.split()) for passage in passages]
    return list(_tokenize(texts, tokenizer)["input_ids"]) if texts else []


def _overlapping(starts: Any, ends: Any, characters: Span) -> Span | None:
    """Of units with these character offsets, those that the characters touch."""
    first, end = bisect_right(ends, characters[0]), bisect_left(starts, characters[1])
    return (first, end) if first < end else None


class Subwords(Locator):
    """A document's subword ids, with their character offsets.

    Args:
        limit: How many to keep; 0 for all.
        as_read: Changes the text before it is tokenised, and must keep its offsets.
    """

    def __init__(
        self,
        document: Document,
        tokenizer: Any,
        limit: int = 0,
        as_read: Callable[[str], str] = str,
    ) -> None:
        super().__init__(document)
        self.input_text = as_read(self.text)
        # Runs of whitespace are read as one space, and offsets are mapped back over them.
        words = list(re.finditer(r"\S+", self.input_text))
        origin = [offset for word in words for offset in range(word.start(), word.end() + 1)]
        encoded = _tokenize([" ".join(word[0] for word in words)], tokenizer, offsets=True)
        self.ids: Ids = tuple(encoded["input_ids"][0][: limit or None])
        self.truncated = len(encoded["input_ids"][0]) - len(self.ids)
        offsets = encoded["offset_mapping"][0][: len(self.ids)]
        # A subword may take in the space before it, or share a character with the next.
        self.starts = [origin[start] for start, _ in offsets]
        self.ends = [origin[end] for _, end in offsets]

    def covering(self, characters: Span) -> Span | None:
        """The subwords that the characters touch, unless truncation has cut some off."""
        if self.truncated and characters[1] > self.ends[-1]:
            return None
        return _overlapping(self.starts, self.ends, characters)

    def mention(self, span: Span, label: str = "") -> Mention | None:
        """The document's own text for some subwords; None if that is blank."""
        return self.mention_at(self.starts[span[0]], self.ends[span[1] - 1], label)

    @cached_property
    def positions(self) -> dict[int, list[int]]:
        """Where each id occurs."""
        positions: dict[int, list[int]] = {}
        for position, subword in enumerate(self.ids):
            positions.setdefault(subword, []).append(position)
        return positions

    def is_word_boundary(self, position: int) -> bool:
        """Whether a mention can start before this subword, or end there."""
        if position in (0, len(self.ids)):
            return True
        before, after = self.ends[position - 1], self.starts[position]
        return before <= after and not _INSIDE_A_WORD.match(self.text, before)

    def find(self, ids: Ids, text: str, label: str = "") -> Mention | None:
        """The first occurrence of these ids, as whole words if possible, or else of this text."""
        spans = ((start, start + len(ids)) for start in self.positions.get(ids[0], ()))
        if matches := [span for span in spans if self.ids[slice(*span)] == ids]:
            best = max(matches, key=lambda span: sum(map(self.is_word_boundary, span)))
            return self.mention(best, label)
        start = self.input_text.find(text)
        return self.mention_at(start, start + len(text), label) if start >= 0 else None


@lru_cache(maxsize=2**16)
def word_key(word: str) -> int:
    """A hash that ignores letter case. Saved models hold these, so the rule can never change."""
    digest = hashlib.blake2b(word.casefold().encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def by_width(values: NDArray[np.generic], widths: int) -> NDArray[np.generic]:
    """(words, ...) to (words, widths, ...): the value of each span's last word; 0 past the end."""
    padded = np.concatenate([values, np.zeros((widths, *values.shape[1:]), values.dtype)])
    return padded[np.arange(len(values))[:, None] + np.arange(widths)]


class Words:
    """A text's words and punctuation marks, with their character offsets and hash keys."""

    def __init__(self, text: str) -> None:
        spans = word_spans(text)
        self.strings = [text[start:end] for start, end in spans]
        self.starts, self.ends = np.array(spans, dtype=np.int64).reshape(-1, 2).T
        self.keys = np.array([word_key(word) for word in self.strings], dtype=np.int64)

    def __len__(self) -> int:
        return len(self.keys)

    def string_keys(self, widths: int) -> Integers:
        """(first word, width less 1): a key that is the same for spans with the same words."""
        keys = by_width(self.keys, widths).astype(np.int64)
        for width in range(1, widths):
            keys[:, width] += keys[:, width - 1] * HASH_MULTIPLIER  # wraps around, as a hash may
        keys[np.arange(len(self))[:, None] + np.arange(widths) >= len(self)] = NO_STRING
        return keys

    def covering(self, characters: Span) -> Span | None:
        """The words that the characters touch."""
        return _overlapping(self.starts, self.ends, characters)

    def text_of(self, span: Span) -> str:
        """In lower case, with one space between words."""
        return " ".join(self.strings[slice(*span)]).casefold()


def string_key(name: str) -> int:
    words = Words(name)
    return int(words.string_keys(len(words))[0, -1]) if len(words) else NO_STRING


class TokenizedDocument:
    """Words and sentences, aligned with subwords. A span counts words unless it says otherwise."""

    def __init__(
        self, document: Document, schema: Schema, tokenizer: Any, as_read: Callable[[str], str]
    ) -> None:
        bare = without_labels(document, schema) if document.is_labelled else document
        self.subwords = subwords = Subwords(bare, tokenizer, as_read=as_read)
        self.words = words = Words(subwords.input_text)
        firsts = np.searchsorted(subwords.ends, words.starts, "right")
        firsts = firsts.clip(max=len(subwords.ids) - 1)
        lasts = np.searchsorted(subwords.starts, words.ends) - 1
        self.word_subwords: Integers = np.stack([firsts, lasts.clip(min=firsts)], axis=1)
        """(words, 2): each one's first and last subword. One with none borrows a neighbour's."""
        starts = words.starts.searchsorted([start for start, _ in bare.sentence_spans()])
        self.boundaries: Integers = np.union1d(starts, [0, len(words)]).astype(np.int64)
        """The first word of each sentence, and then the number of words."""

    def __len__(self) -> int:
        """Its number of words, or 0 if the encoder has nothing to read."""
        return len(self.words) if self.subwords.ids else 0

    def sentence_of(self, words: Integers) -> Integers:
        return self.boundaries.searchsorted(words, "right") - 1

    def sentences(self, max_words: int) -> list[Span]:
        """A sentence with more words is split into equal parts."""
        parts: list[Span] = []
        for start, end in pairwise(self.boundaries.tolist() if len(self) else ()):
            count = math.ceil((end - start) / max_words)
            parts += pairwise(start + (end - start) * step // count for step in range(count + 1))
        return parts

    def subwords_of(self, span: Span) -> Span:
        return int(self.word_subwords[span[0], 0]), int(self.word_subwords[span[1] - 1, 1]) + 1

    def words_of(self, subwords: Span) -> Span | None:
        """The whole words that a span of subwords touches."""
        start, end = subwords
        return self.words.covering((self.subwords.starts[start], self.subwords.ends[end - 1]))

    def ids(self, span: Span) -> Sequence[int]:
        return self.subwords.ids[slice(*self.subwords_of(span))]

    def mention(self, span: Span, label: str) -> Mention:
        start, end = int(self.words.starts[span[0]]), int(self.words.ends[span[1] - 1])
        mention = self.subwords.mention_at(start, end, label)
        assert mention  # a word is never blank
        return mention


def pack_sentences(sentences: Sequence[Span], max_words: int) -> Iterator[list[Span]]:
    """Segments of consecutive sentences, each with at most `max_words` or else one sentence."""
    segment: list[Span] = []
    for sentence in sentences:
        if segment and sentence[1] - segment[0][0] > max_words:
            yield segment
            segment = []
        segment.append(sentence)
    if segment:
        yield segment
