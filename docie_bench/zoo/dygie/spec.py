"""DyGIE++'s options and presets. Its card in zoo/ explains each."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from docie_bench.tasks import task_of
from docie_bench.zoo.parts.options import EncoderOptions, Merge, paper_encoder, small_recipe
from docie_bench.zoo.spec import ModelSpec, Positive, Probability, Setting


class DygieOptions(EncoderOptions, frozen=True, kw_only=True):
    max_words: Annotated[int, Meta(ge=1, le=64)] = 8
    segment_words: Positive = 2000
    coreference: bool = True
    head_dropout: Probability = 0.4
    type_weight: Annotated[float, Meta(gt=0, le=100)] = 1.0
    threshold: Literal["class", "dev"] = "class"
    merge: Merge = "equal"


def paper(setting: Setting) -> dict[str, Any]:
    """The authors' recipe for SciERC. They published none for MUC-4."""
    recipe = {
        "encoder": paper_encoder(setting.language),
        "epochs": 50,
        "batch_size": 1,
        "learning_rate": 5e-5,
        "new_learning_rate": 1e-3,
        "weight_decay": 0.01,
        "warmup": 0.1,
        "clip": 5.0,
        "batch_by_length": False,
    }
    is_scirex = task_of(setting.schema).has_tuples
    return recipe | ({"segment_words": 300, "type_weight": 0.2} if is_scirex else {})


def small(setting: Setting) -> dict[str, Any]:
    recipe = small_recipe(setting.language) | {
        "epochs": 3,
        "empty_share": 0.3,
        "coreference": False,
        "head_dropout": 0.2,
        "threshold": "dev",
        "merge": "dev",
    }
    is_scirex = task_of(setting.schema).has_tuples
    return recipe | ({"epochs": 1, "segment_words": 150, "empty_share": 0.1} if is_scirex else {})


DYGIE = ModelSpec(
    name="dygie",
    description="Span enumeration, with types, coreference and relations within sentences",
    citation="Wadden et al. 2019",
    tasks=("roles", "tuples"),
    arities=(2,),
    options=DygieOptions,
    presets={"paper": paper, "small": small},
    extractor="docie_bench.zoo.dygie.extractor:Dygie",
    structure=("max_words", "coreference"),
    decoding=("window", "segment_words", "merge"),
)
