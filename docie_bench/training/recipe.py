"""All the settings of a run: a preset, with the user's changes."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import msgspec.inspect
from msgspec import Meta, Struct

from docie_bench.adapters.benchmark import Benchmark
from docie_bench.errors import DocieError, quote, unknown_name
from docie_bench.zoo.spec import ModelSpec, Positive, Setting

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
    token_budget: Positive = 4096
    options: dict[str, Any] = {}
    """The model's own settings."""

    def settings(self) -> dict[str, Any]:
        """Every key that `--set` takes, with its value."""
        fields = msgspec.structs.asdict(self)
        options = fields.pop("options")
        return fields | dict(options)


def make_recipe(
    model: ModelSpec, benchmark: Benchmark, preset: str, changes: Mapping[str, Any]
) -> Recipe:
    if preset not in model.presets:
        raise unknown_name("preset", preset, model.presets)
    fields = {
        field.name: field.type
        for struct in (Recipe, model.options)
        for field in msgspec.structs.fields(struct)
        if field.name != "options"
    }
    checked = {}
    for key, value in changes.items():
        if key not in fields:
            raise unknown_name("setting", key, fields)
        try:
            checked[key] = msgspec.convert(value, fields[key], strict=False)
        except msgspec.ValidationError as error:
            choices = getattr(msgspec.inspect.type_info(fields[key]), "values", ())
            remedy = f"Choose from: {', '.join(choices)}." if choices else "Give another value."
            raise DocieError(f"{key} cannot be {quote(value)}: {error}. {remedy}") from None
    setting = Setting(benchmark.schema, benchmark.language, checked.get("encoder"))
    values = model.presets[preset](setting) | checked
    own = {key: values.pop(key) for key in model.options.__struct_fields__ if key in values}
    try:
        options = msgspec.to_builtins(msgspec.convert(own, model.options))
    except msgspec.ValidationError as error:
        raise DocieError(f"The settings do not fit together: {error}.") from None
    return msgspec.convert(values | {"options": options}, Recipe)
