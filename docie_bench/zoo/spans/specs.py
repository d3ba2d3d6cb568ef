"""The options and presets of `spans`. Its card in zoo/ explains each."""

from typing import Annotated, Any

from msgspec import Meta

from docie_bench.tasks import task_of
from docie_bench.zoo.pairs.specs import ClassifierOptions
from docie_bench.zoo.parts.options import EncoderOptions, paper_encoder, small_recipe
from docie_bench.zoo.spec import ModelSpec, Positive, Setting


class SpansOptions(EncoderOptions, frozen=True, kw_only=True):
    max_words: Annotated[int, Meta(ge=1, le=64)] = 8
    span_width: Positive = 128
    candidates: Annotated[int, Meta(ge=1, le=512)] = 32
    training_words: Annotated[int, Meta(ge=0)] = 0
    mention_weight: Annotated[float, Meta(gt=0, le=100)] = 1.0
    lexicon: bool = True


class GraphOptions(ClassifierOptions, frozen=True, kw_only=True):
    max_words: Annotated[int, Meta(ge=1, le=64)] = 12
    span_width: Positive = 192
    mention_weight: Annotated[float, Meta(gt=0, le=100)] = 2.0
    lexicon: bool = True


def small(setting: Setting) -> dict[str, Any]:
    recipe = small_recipe(setting.language)
    if task_of(setting.schema).is_end_to_end:
        recipe |= {"epochs": 14, "learning_rate": 2e-4, "window": 512}
        return recipe | {"classifier_width": 512, "block_size": 32}
    recipe |= {"epochs": 4, "empty_share": 0.4, "window": 256, "training_words": 672}
    if task_of(setting.schema).has_tuples:  # a few hundred long documents, with many mentions
        recipe |= {"batch_size": 1, "window": 128, "training_words": 960, "empty_share": 1.0}
        recipe |= {"candidates": 96, "mention_weight": 0.2}
    return recipe


def base(setting: Setting) -> dict[str, Any]:
    encoder = paper_encoder(setting.language, "FacebookAI/roberta-base")
    return small(setting) | {"encoder": encoder, "learning_rate": 3e-5}


SPANS = ModelSpec(
    name="spans",
    description="Span scores, grouped into entities for roles, templates, tuples and relations",
    citation="docie-bench",
    tasks=("roles", "templates", "tuples", "clusters", "graphs"),
    options=SpansOptions,
    presets={"base": base, "small": small},
    default_preset="base",
    extractor="docie_bench.zoo.spans.extractor:SpansExtractor",
    has_candidates=True,
    structure=("max_words", "span_width"),
    decoding=("window", "candidates"),
    variants={
        "graphs": {
            "options": GraphOptions,
            "extractor": "docie_bench.zoo.spans.graph.extractor:GraphExtractor",
            "structure": ("max_words", "span_width", "classifier_width", "block_size"),
            "decoding": ("window", "max_labels"),
        }
    },
)
