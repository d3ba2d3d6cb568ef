"""The options and presets of ATLOP, GADePo and DREEAM. The cards in zoo/ explain each."""

from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from docie_bench.zoo.parts.options import (
    BASE_MULTILINGUAL,
    FOR_INCOMPLETE_LABELS,
    ClassifierOptions,
    on_base_encoder,
    small_encoder,
)
from docie_bench.zoo.spec import ModelSpec, Positive, Preset, PresetContext

_PAPER_ENCODERS = {"en": "FacebookAI/roberta-large", "zh": "hfl/chinese-bert-wwm"}
_MANY_LABELS = 20
_INCOMPLETE_LABELS = FOR_INCOMPLETE_LABELS | {
    "epochs": 5,
    "learning_rate": 1e-4,
    "negative_share": 0.5,  # of the pairs that the first pass keeps, which are about half
    "classifier_width": 512,
    "block_size": 32,
}
_ATGL_ALPHA = 16.5  # its authors' choice for Re-DocRED
PAIR_RECALL = 0.98


class PairOptions(ClassifierOptions, frozen=True, kw_only=True):
    pair_context: bool = True
    loss: Literal["atl", "atgl"] = "atl"
    atgl_alpha: Annotated[float, Meta(gt=0, le=1000)] = _ATGL_ALPHA
    threshold: Literal["class", "dev"] = "class"
    novelty: bool = False
    """Whether it also predicts if a relation is a novel finding, as BioRED marks."""
    first_pass: bool = False
    """Whether a classifier on features prunes pairs, and adds its logits to the network's."""
    pair_recall: Annotated[float, Meta(ge=0.5, le=1)] = PAIR_RECALL
    """The share of the training facts whose pairs the first pass keeps."""
    lexicon: bool = True
    """Whether the first pass knows how often the entities' names were related in training."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss != "atgl" and self.atgl_alpha != _ATGL_ALPHA:
            raise ValueError("atgl_alpha needs loss=atgl")
        if not self.first_pass and (self.pair_recall != PAIR_RECALL or not self.lexicon):
            raise ValueError("pair_recall and lexicon need first_pass=true")


class GadepoOptions(PairOptions, frozen=True, kw_only=True):
    edge_bias: Annotated[float, Meta(ge=0, le=100)] = 0.0
    initial_gains: Literal["random", "one"] = "random"
    max_pair_tokens: Positive = 5000


class DreeamOptions(PairOptions, frozen=True, kw_only=True):
    layers: Positive = 3
    evidence_weight: Annotated[float, Meta(ge=0, le=100)] = 0.1
    fusion: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.pair_context:
            raise ValueError("dreeam's evidence is its pair_context, which has to stay true")


def _paper_encoder(context: PresetContext) -> tuple[str, bool]:
    """And whether it is a large one."""
    general = _PAPER_ENCODERS.get(context.language, BASE_MULTILINGUAL)
    encoder = context.encoder or context.paper_encoder or general
    return encoder, "large" in encoder.rstrip("/").rsplit("/", 1)[-1].lower()


def paper(context: PresetContext) -> dict[str, Any]:
    """Appendix A.3 of the GADePo paper, which has one recipe for each size of encoder."""
    encoder, is_large = _paper_encoder(context)
    return {
        "encoder": encoder,
        "optimizer": "radam",
        "schedule": "cosine",
        "epochs": 8 if is_large else 10,
        "learning_rate": 3e-5 if is_large else 1e-5,
        "new_learning_rate": 1e-4,
        "batch_size": 4,
        "batch_by_length": False,
        "novelty": context.has_novelty,
    }


def paper_dreeam(context: PresetContext) -> dict[str, Any]:
    """Its teacher's recipe."""
    encoder, is_large = _paper_encoder(context)
    return {
        "encoder": encoder,
        "epochs": 30,
        "learning_rate": 3e-5 if is_large else 5e-5,
        "new_learning_rate": 1e-4,
        "warmup": 0.06,
        "batch_size": 4,
        "batch_by_length": False,
        "evidence_weight": 0.05 if is_large else 0.1,
        "novelty": context.has_novelty,
    }


def _has_many_labels(context: PresetContext) -> bool:
    return len(context.schema.labels) >= _MANY_LABELS


def small(context: PresetContext) -> dict[str, Any]:
    # With few relations a document says little, and high rates then keep the loss from falling.
    has_many_labels = _has_many_labels(context)
    recipe = {
        "encoder": small_encoder(context.language),
        "epochs": 15 if has_many_labels else 6,
        "learning_rate": 2e-4 if has_many_labels else 5e-5,
        "new_learning_rate": 5e-4 if has_many_labels else 2e-4,
        "warmup": 0.06,
        "batch_size": 2,
        "attention_dropout": 0.0,
        "train_embeddings": False,
        "prior_bias": True,
        "first_pass": True,
        "threshold": "dev",
        "novelty": context.has_novelty,
    }
    return recipe | (_INCOMPLETE_LABELS if context.has_incomplete_labels else {})


def base(context: PresetContext) -> dict[str, Any]:
    epochs = 4 if _has_many_labels(context) or context.has_incomplete_labels else 10
    return on_base_encoder(small)(context) | {"new_learning_rate": 2e-4, "epochs": epochs}


def with_edge_bias(preset: Preset) -> Preset:
    """GADePo's pooling tokens start at their own mentions, which a short training needs."""
    return lambda context: preset(context) | {"edge_bias": 8.0, "initial_gains": "one"}


ATLOP = ModelSpec(
    name="atlop",
    description="Adaptive thresholding and localised context pooling",
    citation="Zhou et al. 2021",
    tasks=("relations",),
    options=PairOptions,
    presets={"paper": paper, "base": base, "small": small},
    extractor="docie_bench.zoo.pairs.atlop:Atlop",
    has_candidates=True,
    structure=("pair_context", "classifier_width", "block_size", "novelty", "first_pass"),
    decoding=("max_labels", "window", "pair_recall"),
)

GADEPO = replace(
    ATLOP,
    name="gadepo",
    description="Pooling tokens for entities and pairs, steered by graph edges",
    citation="Coman et al. 2024",
    options=GadepoOptions,
    presets={"paper": paper, "base": with_edge_bias(base), "small": with_edge_bias(small)},
    extractor="docie_bench.zoo.pairs.gadepo:Gadepo",
    structure=(*ATLOP.structure, "edge_bias", "initial_gains"),
    decoding=(*ATLOP.decoding, "max_pair_tokens"),
)

DREEAM = replace(
    ATLOP,
    name="dreeam",
    description="ATLOP with attention guided by evidence, and a second pass over that evidence",
    citation="Ma et al. 2023",
    options=DreeamOptions,
    presets={"paper": paper_dreeam, "base": base, "small": small},
    extractor="docie_bench.zoo.pairs.dreeam:Dreeam",
    takes_teacher=True,
    structure=(*ATLOP.structure, "layers"),
    decoding=(*ATLOP.decoding, "fusion"),
)
