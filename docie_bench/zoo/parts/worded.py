"""A document as words and sentences, each with its pieces. No label shows through them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from transformers import PreTrainedTokenizerBase

from docie_bench.documents import Document, Mention, Schema, Span
from docie_bench.tasks import without_labels
from docie_bench.zoo.parts.pieces import Pieces
from docie_bench.zoo.parts.words import Integers, Words


def word_pieces(words: Words, pieces: Pieces) -> Integers:
    """(words, 2): each word's first and last piece. One that has none borrows a neighbour's."""
    firsts = np.searchsorted(pieces.ends, words.starts, "right").clip(max=len(pieces.ids) - 1)
    lasts = np.searchsorted(pieces.starts, words.ends) - 1
    return np.stack([firsts, lasts.clip(min=firsts)], axis=1)


class Worded:
    """Spans count words here, end excluded."""

    def __init__(
        self,
        document: Document,
        schema: Schema,
        tokenizer: PreTrainedTokenizerBase,
        as_read: Callable[[str], str],
    ) -> None:
        bare = without_labels(document, schema) if document.is_labelled else document
        self.pieces = Pieces(bare, tokenizer, as_read=as_read)
        self.words = Words(self.pieces.read)
        self.word_pieces = word_pieces(self.words, self.pieces)
        starts = self.words.starts.searchsorted([start for start, _ in bare.sentence_spans()])
        self.borders: Integers = np.union1d(starts, [0, len(self.words)]).astype(np.int64)
        """The first word of each sentence, and then the number of words."""

    def __len__(self) -> int:
        """Its words, or 0 if the encoder has nothing to read."""
        return len(self.words) if self.pieces.ids else 0

    def sentence_of(self, words: Integers) -> Integers:
        return self.borders.searchsorted(words, "right") - 1

    def sentences(self, most_words: int) -> list[Span]:
        """A longer one comes in equal parts."""
        parts: list[Span] = []
        for start, end in pairwise(self.borders.tolist() if len(self) else ()):
            count = -(-(end - start) // most_words)
            parts += pairwise(start + (end - start) * step // count for step in range(count + 1))
        return parts

    def pieces_of(self, span: Span) -> Span:
        return int(self.word_pieces[span[0], 0]), int(self.word_pieces[span[1] - 1, 1]) + 1

    def words_of(self, pieces: Span) -> Span | None:
        """The whole words that some pieces touch."""
        start, end = self.pieces.starts[pieces[0]], self.pieces.ends[pieces[1] - 1]
        first, size = self.words.covering(start, end)
        return (first, first + size) if size > 0 else None

    def ids(self, span: Span) -> Sequence[int]:
        return self.pieces.ids[slice(*self.pieces_of(span))]

    def spans_of(self, document: Document, mentions: Sequence[Mention]) -> list[Span | None]:
        """The words that each gold mention touches."""
        touched = (s and self.words.covering(*s) for s in document.character_spans(mentions))
        return [(t[0], t[0] + t[1]) if t and t[1] > 0 else None for t in touched]

    def text_of(self, span: Span) -> str:
        """In lower case, with one space between words."""
        return " ".join(self.words.spelled[slice(*span)]).casefold()

    def mention(self, span: Span, kind: str) -> Mention:
        start, end = int(self.words.starts[span[0]]), int(self.words.ends[span[1] - 1])
        found = self.pieces.mention_at(start, end, kind)
        assert found  # a word is never blank
        return found


def packed(sentences: Sequence[Span], most_words: int) -> Iterator[list[Span]]:
    """Sentences in a row, as many at a time as have `most_words` or fewer."""
    segment: list[Span] = []
    for sentence in sentences:
        if segment and sentence[1] - segment[0][0] > most_words:
            yield segment
            segment = []
        segment.append(sentence)
    if segment:
        yield segment
