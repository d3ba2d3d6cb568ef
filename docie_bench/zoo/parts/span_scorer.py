"""What the two networks of `spans` share: span vectors, and their features from the lexicon.

Spans form a grid, (words, widths): a span's first word, and its width less 1.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from transformers import initialization as init

from docie_bench.zoo.parts.batching import Floats, Integers
from docie_bench.zoo.parts.encoder import EncoderNetwork
from docie_bench.zoo.parts.lexicon import Lexicon
from docie_bench.zoo.parts.tokenization import NO_STRING, Words, by_width

SHAPE_FEATURES = 6


def last_words(values: Tensor, widths: int) -> Tensor:
    """(documents, words, size) to (documents, words, widths, size), of each span's last word."""
    return functional.pad(values, (0, 0, 0, widths - 1)).unfold(1, widths, 1).mT


class SpanScorer(nn.Module):
    """g = GELU(W h_first + W h_last + mean of W h + width embedding + W f), for every span.

    Words are projected before spans are formed, so the cost does not grow with widths x hidden.
    A subclass provides those projections, and the layer that turns g into logits.
    """

    def __init__(self, hidden: int, size: int, widths: int, features: int) -> None:
        super().__init__()
        self.add_word_projections(hidden, size)
        self.sizes = nn.Embedding(widths, size)  # the width embedding; stored weights name it
        self.features = nn.Linear(features, size, bias=False)

    def add_word_projections(self, hidden: int, size: int) -> None:
        raise NotImplementedError

    def span_vectors(self, first: Tensor, last: Tensor, inner: Tensor, features: Tensor) -> Tensor:
        """first, last, inner: (documents, words, size). features: (documents, words, widths, f).

        `last` and `inner` may go on past the words at which the spans start.
        Gives (documents, words, widths, size).
        """
        widths = len(self.sizes.weight)
        lengths = torch.arange(1, widths + 1, device=last.device)[:, None]
        rest = last_words(last, widths) + last_words(inner, widths).cumsum(dim=2) / lengths
        vectors = first[:, :, None] + rest[:, : first.shape[1]] + self.sizes.weight
        return functional.gelu(vectors + self.features(features))


class StringFeatures(NamedTuple):
    """What a span's string says of it, wherever it occurs. Each feature is of the order of 1."""

    strings: Integers  # the document's distinct keys, sorted
    string_of: Integers  # (words, widths): into `strings`
    shapes: Floats  # (words, widths, SHAPE_FEATURES): capitals, digits, punctuation and rarity
    frequencies: Floats  # (strings, 2 + 3 x roles), of which the last 2 x roles are for fillers


def string_features(
    words: Words, widths: int, lexicon: Lexicon, labels: Integers | None
) -> StringFeatures:
    keys = words.string_keys(widths)
    strings = np.union1d(keys, [NO_STRING])
    string_of = strings.searchsorted(keys)
    counts = lexicon.look_up(strings, labels)

    documents = counts[strings == NO_STRING, 0]
    idf = np.log((documents + 1) / (counts[string_of[:, 0], 0] + 1)) / 5
    of_last: Any = by_width(np.column_stack([word_shapes(words), idf]), widths)
    means = of_last.cumsum(axis=1) / np.arange(1, widths + 1)[:, None]
    shapes = np.dstack([means, np.maximum.accumulate(of_last[..., -1], axis=1)])

    as_mention, as_filler = np.split(counts[:, 1:], 2, axis=1)
    # Only mentions are kept, so any other string's count would show that this document marks it.
    is_known = as_mention.any(axis=1, keepdims=True)
    seen = counts[:, :1] * is_known
    rates = np.sqrt(counts[:, 1:] / (seen + 1)) * 2
    frequencies = np.hstack([is_known, np.log1p(seen) / 3, rates, np.log1p(as_filler) / 2])
    return StringFeatures(strings, string_of, shapes.astype(np.float32), frequencies)


def word_shapes(words: Words) -> NDArray[np.bool_]:
    """(words, 4): capitalised, has an inner capital, ends in a digit, is no punctuation."""
    shapes = {
        word: (word[0].isupper(), word[1:] != word[1:].lower(), word[-1].isdigit(), word.isalnum())
        for word in set(words.strings)
    }
    return np.array([shapes[word] for word in words.strings])


class LexiconNetwork(EncoderNetwork):
    """Keeps the lexicon in buffers, so that it is saved with the weights."""

    def __init__(self, config: Any, roles: int) -> None:
        super().__init__(config)
        self.lexicon_keys = nn.Buffer(torch.zeros(config.lexicon_size, dtype=torch.int64))
        self.lexicon_counts = nn.Buffer(torch.zeros(config.lexicon_size, 1 + 2 * roles))

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, nn.Linear):  # an encoder's 0.02 is too little for so few inputs
            bound = module.in_features**-0.5
            init.uniform_(module.weight, -bound, bound)

    def lexicon(self) -> Lexicon:
        return Lexicon(self.lexicon_keys.cpu().numpy(), self.lexicon_counts.cpu().numpy())

    def set_lexicon(self, lexicon: Lexicon) -> None:
        self.lexicon_keys = nn.Buffer(torch.from_numpy(lexicon.keys).to(self.device))
        self.lexicon_counts = nn.Buffer(torch.from_numpy(lexicon.counts).to(self.device))
        self.config.lexicon_size = len(lexicon.keys)
        self.config.keeps_training_strings = len(lexicon.keys) > 1
