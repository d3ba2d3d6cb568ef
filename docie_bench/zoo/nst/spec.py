"""NST's options and presets. Its card in zoo/ explains each."""

from typing import Any

from docie_bench.zoo.parts.options import EncoderOptions, Merge, paper_encoder, small_encoder
from docie_bench.zoo.spec import ModelSpec, Positive, Probability, Setting


class NstOptions(EncoderOptions, frozen=True, kw_only=True):
    dropout: Probability = 0.4
    attention_dropout: Probability = 0.0
    sentences: Positive = 3
    every_start: bool = True
    merge: Merge = "dev"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.attention_dropout or self.gradient_checkpointing:
            raise ValueError(
                "nst's encoder is fixed, and has no attention_dropout or gradient_checkpointing"
            )


def paper(setting: Setting) -> dict[str, Any]:
    rate = 5 * 0.015  # the authors' loss is a sum over the batch, and ours a mean
    return {
        "encoder": paper_encoder(setting.language),
        "optimizer": "sgd",
        "schedule": "inverse",
        "epochs": 15,
        "batch_size": 5,
        "learning_rate": rate,
        "new_learning_rate": rate,
        "weight_decay": 1e-8 / 5,
        "clip": 0.0,
        "batch_by_length": False,
    }


def small(setting: Setting) -> dict[str, Any]:
    return {
        "encoder": small_encoder(setting.language),
        "epochs": 8,
        "batch_size": 16,
        "learning_rate": 3e-3,
        "new_learning_rate": 3e-3,
        "warmup": 0.06,
        "clip": 5.0,
        "every_start": False,
    }


NST = ModelSpec(
    name="nst",
    description="A BiLSTM-CRF tagger on a fixed BERT, over sentences and windows of three",
    citation="Du and Cardie 2020",
    tasks=("roles",),
    options=NstOptions,
    presets={"paper": paper, "small": small},
    extractor="docie_bench.zoo.nst.extractor:Nst",
    decoding=("window", "sentences", "merge"),
)
