"""SciREX-P's options and presets. Its card in zoo/ explains each."""

from typing import Annotated, Any

from msgspec import Meta

from docie_bench.zoo.parts.options import EncoderOptions, paper_encoder, small_recipe
from docie_bench.zoo.spec import ModelSpec, Positive, Probability, Setting


class ScirexPOptions(EncoderOptions, frozen=True, kw_only=True):
    train_embeddings: bool = False
    trained_layers: Positive = 2
    segment_words: Positive = 300
    max_segments: Positive = 50
    head_dropout: Probability = 0.2
    coreference: bool = True
    max_clusters: Annotated[int, Meta(ge=1, le=16)] = 8


def paper(setting: Setting) -> dict[str, Any]:
    return {
        "encoder": paper_encoder(setting.language, "allenai/scibert_scivocab_uncased"),
        "schedule": "constant",
        "epochs": 20,
        "batch_size": 1,
        "learning_rate": 2e-5,
        "new_learning_rate": 1e-3,
        "clip": 5.0,
        "batch_by_length": False,
    }


def small(setting: Setting) -> dict[str, Any]:
    return small_recipe(setting.language) | {
        "epochs": 1,
        "batch_size": 1,
        "new_learning_rate": 2e-3,
        "segment_words": 150,
        "max_segments": 6,
        "coreference": False,
        "max_clusters": 3,
    }


SCIREX_P = ModelSpec(
    name="scirex-p",
    description="A pipeline of mention tagging, clustering, salience and tuple classification",
    citation="Jain et al. 2020",
    tasks=("tuples", "clusters"),
    options=ScirexPOptions,
    presets={"paper": paper, "small": small},
    extractor="docie_bench.zoo.scirex_p.extractor:ScirexP",
    structure=("coreference",),
    decoding=("window", "max_clusters"),
)
