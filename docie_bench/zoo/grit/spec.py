"""GRIT's options and presets. Its card in zoo/ explains each."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from docie_bench.zoo.parts.options import EncoderOptions, paper_encoder, small_recipe
from docie_bench.zoo.spec import ModelSpec, Setting


class GritOptions(EncoderOptions, frozen=True, kw_only=True):
    max_entities: Annotated[int, Meta(ge=1, le=256)] = 17
    stop_factor: Annotated[float, Meta(gt=0, le=1)] | Literal["dev"] = 0.01
    step_vectors: bool = False


def paper(setting: Setting) -> dict[str, Any]:
    return {
        "encoder": paper_encoder(setting.language),
        "epochs": 18,
        "batch_size": 1,
        "learning_rate": 5e-5,
        "new_learning_rate": 5e-5,
        "batch_by_length": False,
    }


def small(setting: Setting) -> dict[str, Any]:
    return small_recipe(setting.language) | {
        "epochs": 4,
        "loss_mean": "epoch",
        "empty_share": 0.3,
        "token_budget": 512,
        "stop_factor": "dev",
        "step_vectors": True,
    }


GRIT = ModelSpec(
    name="grit",
    description="One BERT that reads the document and writes pointers into it",
    citation="Du et al. 2021",
    tasks=("roles",),
    options=GritOptions,
    presets={"paper": paper, "small": small},
    extractor="docie_bench.zoo.grit.extractor:Grit",
    structure=("step_vectors",),
    decoding=("window", "max_entities", "stop_factor"),
)
