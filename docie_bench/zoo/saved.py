"""Finding a saved model's folder and reading what it says of itself, without torch."""

import hashlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from docie_bench.documents import Schema
from docie_bench.errors import DocieError, first_line, near_misses, quote
from docie_bench.files.json_records import convert, read_records
from docie_bench.files.writing import json_text, write_text
from docie_bench.migrations import upgrade_config
from docie_bench.runs.layout import MODEL_FOLDER, RECIPE_FILE, fold_folder, seed_folders
from docie_bench.zoo import MODELS
from docie_bench.zoo.parts.calibration import Calibration
from docie_bench.zoo.spec import ModelSpec, checked_settings
from docie_bench.zoo.system import System

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
TYPE_PREFIX = "docie-"
SEEN_FILE = "training_documents.json"
WEIGHTS_FILE = "model.safetensors"
MODEL_FILES = ("config.json", WEIGHTS_FILE, "tokenizer.json", "tokenizer_config.json", SEEN_FILE)

_REMEDY = "Give a run folder, a model folder or a Hub id, made by `docie-bench run`."


def ordered_schema(schema: object, labels: list[str]) -> Schema:
    """Saving a config sorts the keys of its dicts, so the order of labels is kept beside them."""
    read = msgspec.convert(schema, Schema)
    return msgspec.structs.replace(read, labels={label: read.labels[label] for label in labels})


class _Config(Struct):
    schema: Schema
    labels: list[str]
    options: dict[str, Any]
    thresholds: dict[str, float] | None = None
    calibration: Calibration | None = None
    base_model: str = ""
    keeps_training_strings: bool = False
    predicts_in_int8: bool = False


class SavedModel:
    """What a run folder, a model folder or a Hub id says of its model. No weights are read."""

    def __init__(self, source: str | Path, revision: str | None = None) -> None:
        is_local = isinstance(source, Path) or Path(source).exists() or source.count("/") != 1
        if is_local and revision is not None:
            raise DocieError(
                f"{source} is no Hub id, so it has no revisions. Leave --revision out."
            )
        self.folder = Path(source) if is_local else _download(str(source), revision)
        self.name = public_name(str(source))
        if (self.folder / MODEL_FOLDER).is_dir():
            self.folder /= MODEL_FOLDER
        path = self.folder / "config.json"
        if not path.is_file():
            raise _no_model_in(self.folder, source)
        self.settings: dict[str, Any] = (*read_records(path, dict[str, Any], _REMEDY), {})[0]
        model_type = str(self.settings.get("model_type"))
        if not model_type.startswith(TYPE_PREFIX):
            raise DocieError(f"{source} holds a model of the kind {quote(model_type)}. {_REMEDY}")
        if convert(self.settings.get("format_version"), int, str(path), _REMEDY) > FORMAT_VERSION:
            raise DocieError(f"{source} has a newer format. Upgrade docie-bench to load it.")
        config = convert(self.settings, _Config, str(path), _REMEDY)
        upgrade_config(self.settings)
        name = str(self.settings.get("model_name", model_type.removeprefix(TYPE_PREFIX)))
        self.spec: ModelSpec = MODELS[name].for_task(config.schema.task)
        if self.spec.has_weights and not (self.folder / WEIGHTS_FILE).is_file():
            raise DocieError(f"{source} has no {WEIGHTS_FILE}. Pickled weights are never loaded.")
        if sorted(config.labels) != sorted(config.schema.labels):
            raise DocieError(f"{path}: its two lists of labels differ. Restore the file.")
        self.schema = ordered_schema(self.settings["schema"], config.labels)
        self.options = config.options
        self.base_model = config.base_model
        self.keeps_training_strings = config.keeps_training_strings
        self.predicts_in_int8 = config.predicts_in_int8

    def load(
        self,
        settings: Mapping[str, Any] | None = None,
        device: str = "auto",
        precision: str = "auto",
        *,
        prefers_int8: bool = False,
    ) -> System:
        """`settings` change how it decodes. `prefers_int8` counts if the run approved of int8."""
        checked = self.checked(settings or {})
        if not self.spec.has_weights:
            self.spec.refuse_if_weightless(device=device != "auto", precision=precision != "auto")
            return self.spec.extractor_class().load(self, checked)
        from docie_bench.zoo.hardware import Hardware  # these import torch
        from docie_bench.zoo.harness import load_extractor
        from docie_bench.zoo.quantization import quantize

        if precision == "int8":
            if device == "cuda":
                raise DocieError("int8 is for a CPU. Leave --precision or --device out.")
            hardware = Hardware.choose("cpu" if device == "auto" else device, "fp32")
            quantize(extractor := load_extractor(self, checked, hardware))
            return extractor
        extractor = load_extractor(self, checked, Hardware.choose(device, precision))
        # A CPU that has bf16 is faster in that than in int8.
        lacks_bf16 = extractor.hardware == Hardware("cpu", "fp32", is_precision_automatic=True)
        if prefers_int8 and self.predicts_in_int8 and lacks_bf16:
            logger.info(
                "Predicting in int8, which its run checked on dev. --precision fp32 is exact."
            )
            quantize(extractor)
        return extractor

    def checked(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        checked = checked_settings(settings, [self.spec.options], self.spec.decoding)
        for key, value in checked.items():
            if value == "dev" != self.options.get(key) and self.spec.has_weights:
                raise DocieError(
                    f"This model was not trained with {key}=dev, so no value was tuned for it. "
                    f"Give {key} a value of your own, or train again with --set {key}=dev."
                )
        return checked

    def update_config(self, **fields: object) -> None:
        self.settings |= msgspec.to_builtins(fields)
        write_text(self.folder / "config.json", json_text(self.settings))

    def seen(self) -> set[str]:
        """Hashes of its training and dev texts."""
        path = self.folder / SEEN_FILE
        return set(read_records(path, str, "Restore the file.")) if path.exists() else set()

    def fingerprint(self) -> str:
        with (self.folder / WEIGHTS_FILE).open("rb") as weights:
            return hashlib.file_digest(weights, "sha256").hexdigest()[:16]


def public_name(source: str) -> str:
    """Results and models get shared, so a folder goes by its last part alone."""
    return f"folder:{Path(source).resolve().name}" if source and Path(source).is_dir() else source


def not_found(what: str, source: str | Path, hub_error: BaseException | None = None) -> DocieError:
    """For a model that is neither a folder nor on the Hub. A mistyped path looks like a Hub id."""
    path = Path(source)
    problem = f"Cannot load {what}: there is no folder {quote(str(source))}"
    siblings = map(str, path.parent.glob("*/")) if os.path.isdir(path.parent) else ()
    suggestion = near_misses(str(path), siblings)
    if hub_error is None or (len(path.parts) > 1 and os.path.isdir(path.parent)):
        return DocieError(f"{problem}.{suggestion} Check the path.")
    answer: Any = hub_error
    while answer is not None and not hasattr(answer, "response"):
        answer = answer.__cause__
    if answer is not None and getattr(answer.response, "status_code", 0) in (401, 403, 404):
        return DocieError(
            f"{problem}, and the Hub has no such model that you may read.{suggestion} Check the "
            "path, or the Hub id and revision. A private model needs `hf auth login`."
        )
    return DocieError(
        f"{problem}, and asking the Hub for it failed ({first_line(hub_error)}).{suggestion} "
        "Check the path, or the Hub id and your connection."
    )


def _no_model_in(folder: Path, source: str | Path) -> DocieError:
    if not folder.exists():
        return not_found("the model", source)
    if (fold := fold_folder(folder, 1)).is_dir():
        return DocieError(f"{source} has a model for each fold. Name one, such as {fold}.")
    if (folder / RECIPE_FILE).exists():
        return DocieError(f"The run in {source} is not finished. Repeat its command to resume.")
    if seeds := seed_folders(folder):
        return DocieError(f"{source} has several seeds. Name one, such as {seeds[0]}.")
    return DocieError(f"{source} holds no finished model. {_REMEDY}")


def _download(repo_id: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repo_id, revision=revision, allow_patterns=list(MODEL_FILES)))
    except Exception as error:  # the Hub client has many kinds, its HTTP library more
        raise not_found("the model", repo_id, error) from None
