"""All the settings of a run: a preset, with the user's changes."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from docie_bench.adapters.benchmark import Benchmark
from docie_bench.errors import DocieError, unknown_name
from docie_bench.zoo.saved import SavedModel
from docie_bench.zoo.spec import ModelSpec, Positive, Setting, checked_settings

Rate = Annotated[float, Meta(ge=0, le=1)]


class Recipe(Struct, frozen=True, kw_only=True):
    """docs/training.md explains each field."""

    encoder: str
    epochs: Positive
    batch_size: Positive
    learning_rate: Rate
    new_learning_rate: Rate = 1e-4
    optimizer: Literal["adamw", "radam"] = "adamw"
    schedule: Literal["linear", "cosine"] = "linear"
    warmup: Rate = 0.0
    weight_decay: Rate = 0.0
    clip: Annotated[float, Meta(ge=0, le=1e6)] = 1.0
    batch_by_length: bool = True
    loss_mean: Literal["batch", "epoch"] = "batch"
    token_budget: Positive = 4096
    options: dict[str, Any] = {}
    """The model's own settings."""

    def settings(self) -> dict[str, Any]:
        """Every key that `--set` takes, with its value."""
        fields = msgspec.structs.asdict(self)
        options = fields.pop("options")
        return fields | dict(options)


def make_recipe(
    model: ModelSpec,
    benchmark: Benchmark,
    preset: str,
    changes: Mapping[str, Any],
    start: SavedModel | None = None,
) -> Recipe:
    if preset not in model.presets:
        raise unknown_name("preset", preset, model.presets)
    checked = checked_settings(changes, [Recipe, model.options])
    if start:
        if start.spec.name != model.name:
            raise DocieError(f"--from holds {start.spec.name}, not {model.name}. Name that model.")
        options = model.complete(start.options)
        kept = {"encoder": start.base_model} | {key: options[key] for key in model.structure}
        for key in (key for key in kept if checked.get(key, kept[key]) != kept[key]):
            raise DocieError(
                f"--from has {key}={kept[key]}, which its weights need. Leave {key} out."
            )
        checked |= kept
    setting = Setting(benchmark.schema, benchmark.language, checked.get("encoder"))
    values = model.presets[preset](setting) | checked
    own = {key: values.pop(key) for key in model.options.__struct_fields__ if key in values}
    return msgspec.convert(values | {"options": model.complete(own)}, Recipe)
