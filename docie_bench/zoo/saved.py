"""Finding a saved model's folder and reading what it says of itself, without torch."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from docie_bench.documents import Schema
from docie_bench.errors import DocieError, first_line, quote
from docie_bench.files.records import convert, read_records
from docie_bench.zoo import MODELS
from docie_bench.zoo.spec import ModelSpec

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
    base_model: str = ""


class SavedModel:
    def __init__(self, source: str | Path, revision: str | None = None) -> None:
        is_local = isinstance(source, Path) or Path(source).exists() or source.count("/") != 1
        self.name = f"folder:{Path(source).resolve().name}" if is_local else str(source)
        """Fit for a shared result: a folder goes by its last part alone."""
        self.folder = Path(source) if is_local else _download(str(source), revision)
        if (self.folder / "model").is_dir():
            self.folder /= "model"
        path = self.folder / "config.json"
        if not path.is_file():
            if (self.folder / "recipe.json").exists():
                raise DocieError(
                    f"The run in {source} is not finished. Repeat its command to resume."
                )
            if seeds := sorted(self.folder.glob("seed-*")):
                raise DocieError(f"{source} has several seeds. Name one, such as {seeds[0]}.")
            raise DocieError(f"{source} holds no finished model. {_REMEDY}")
        self.settings: dict[str, Any] = (*read_records(path, dict[str, Any], _REMEDY), {})[0]
        kind = str(self.settings.get("model_type"))
        if not kind.startswith(TYPE_PREFIX):
            raise DocieError(f"{source} holds a model of the kind {quote(kind)}. {_REMEDY}")
        if convert(self.settings.get("format_version"), int, str(path), _REMEDY) > FORMAT_VERSION:
            raise DocieError(f"{source} has a newer format. Upgrade docie-bench to load it.")
        if not (self.folder / WEIGHTS_FILE).is_file():
            raise DocieError(f"{source} has no {WEIGHTS_FILE}. Pickled weights are never loaded.")
        self.spec: ModelSpec = MODELS[kind.removeprefix(TYPE_PREFIX)]
        config = convert(self.settings, _Config, str(path), _REMEDY)
        if sorted(config.labels) != sorted(config.schema.labels):
            raise DocieError(f"{path}: its two lists of labels differ. Restore the file.")
        self.schema = ordered_schema(self.settings["schema"], config.labels)
        self.options, self.base_model = config.options, config.base_model

    def seen(self) -> set[str]:
        """Hashes of the texts that it was trained and chosen on."""
        path = self.folder / SEEN_FILE
        return set(read_records(path, str, "Restore the file.")) if path.exists() else set()

    def fingerprint(self) -> str:
        with (self.folder / WEIGHTS_FILE).open("rb") as weights:
            return hashlib.file_digest(weights, "sha256").hexdigest()[:16]


def _download(repo_id: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repo_id, revision=revision, allow_patterns=list(MODEL_FILES)))
    except Exception as error:  # the Hub client has many kinds, its HTTP library more
        raise DocieError(
            f"{quote(repo_id)} is no folder, and the Hub does not give it: {first_line(error)}. "
            "Check the name and the revision; for a private model, run `hf auth login`."
        ) from None
