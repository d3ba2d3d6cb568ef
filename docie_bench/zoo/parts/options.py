"""The options of any model on an encoder. Listing them does not import torch."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from docie_bench.zoo.spec import Positive, Preset, PresetContext, Probability

SHORTEST_WINDOW = 8
BASE_MULTILINGUAL = "FacebookAI/xlm-roberta-base"
FOR_INCOMPLETE_LABELS: dict[str, Any] = {"rules": True, "negative_share": 0.25}


def small_encoder(language: str) -> str:
    if language == "en":
        return "sentence-transformers/all-MiniLM-L6-v2"
    return "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def paper_encoder(language: str, english: str = "google-bert/bert-base-uncased") -> str:
    return english if language == "en" else BASE_MULTILINGUAL


def small_recipe(language: str) -> dict[str, Any]:
    """What a short training of the small encoder starts from."""
    return {
        "encoder": small_encoder(language),
        "batch_size": 2,
        "batch_by_length": False,
        "learning_rate": 1.5e-4,
        "new_learning_rate": 1e-3,
        "warmup": 0.06,
        "attention_dropout": 0.0,
        "train_embeddings": False,
    }


def on_base_encoder(small: Preset) -> Preset:
    """The same recipe for a base-size encoder, which wants a lower learning rate."""

    def base(context: PresetContext) -> dict[str, Any]:
        encoder = paper_encoder(context.language, "FacebookAI/roberta-base")
        return small(context) | {"encoder": encoder, "learning_rate": 3e-5}

    return base


class EncoderOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    window: Annotated[int, Meta(ge=0)] = 0
    """Tokens that the encoder reads at once; 0 for as many as it can."""
    dropout: Probability = 0.1
    attention_dropout: Probability = 0.1
    train_embeddings: bool = True
    gradient_checkpointing: bool = False

    def __post_init__(self) -> None:
        if 0 < self.window < SHORTEST_WINDOW:
            raise ValueError(f"window must be at least {SHORTEST_WINDOW}, or 0 for the longest")


class ClassifierOptions(EncoderOptions, frozen=True, kw_only=True):
    classifier_width: Positive = 768
    block_size: Positive = 64
    max_labels: Positive = 4
    prior_bias: bool = False
    """Whether the classifier starts at each relation's frequency in the training data.

    A pair model with a first pass starts from that instead.
    """
    rules: bool = False
    """Whether rules that are mined from dev complete the training labels."""
    negative_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """Negative sampling: the share of the unrelated entity pairs that an epoch trains on."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.classifier_width % self.block_size:
            raise ValueError("classifier_width must be a multiple of block_size")
