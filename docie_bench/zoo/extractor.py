"""A network with its codec: documents in, annotated documents out."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec
import torch
from huggingface_hub import snapshot_download
from torch import Tensor, nn
from tqdm import tqdm
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from docie_bench.documents import Document, Schema, without_labels
from docie_bench.errors import DocieError, quote
from docie_bench.files.writing import refuse_existing, staged
from docie_bench.zoo import MODELS, pretrained
from docie_bench.zoo.batching import within_budget
from docie_bench.zoo.hardware import Hardware

Example = TypeVar("Example")
Losses = Counter[str]
"""What encoding or decoding had to leave out, by reason."""

FORMAT_VERSION = 1
MODEL_FILES = ("*.json", "*.safetensors", "*.txt", "*.model")
_MODEL_TYPE_PREFIX = "docie-"


class ExtractorConfig(PreTrainedConfig):
    """Plain JSON values: the pretrained model's config, the schema, the model's options."""

    encoder_settings: dict[str, Any] | None = None
    schema: dict[str, Any] | None = None
    labels: list[str] | None = None
    """The schema's labels in order, since saving a config sorts the keys of its dicts."""
    options: dict[str, Any] | None = None
    format_version: int = FORMAT_VERSION

    @classmethod
    def describe(
        cls, encoder: PreTrainedConfig, schema: Schema, options: Mapping[str, Any]
    ) -> Self:
        return cls(
            encoder_settings=pretrained.portable_settings(encoder),
            schema=msgspec.to_builtins(schema),
            labels=list(schema.labels),
            options=dict(options),
        )

    def read_schema(self) -> Schema:
        schema = msgspec.convert(self.schema, Schema)
        return msgspec.structs.replace(
            schema, labels={label: schema.labels[label] for label in self.labels or ()}
        )


class Extractor(ABC, Generic[Example]):
    """Use `from_pretrained`, `predict` and `save_pretrained`. The rest is for the harness."""

    network_class: ClassVar[Any]
    encoder_types: ClassVar[tuple[str, ...]]

    def __init__(self, network: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.network: Any = network.eval()
        self.tokenizer = tokenizer
        self.schema: Schema = self.network.config.read_schema()
        self.hardware = Hardware("cpu", "fp32")

    @classmethod
    @abstractmethod
    def create(cls, encoder: str, schema: Schema, options: Mapping[str, Any]) -> Self:
        """An untrained model on a pretrained encoder."""

    @abstractmethod
    def encode(self, document: Document, losses: Losses) -> list[Example]:
        """A document's examples, with targets if it is labelled."""

    @abstractmethod
    def size(self, example: Example) -> int:
        """Its number of tokens."""

    @abstractmethod
    def weight(self, example: Example) -> int:
        """The number of terms that it adds to the loss, which is a mean over a batch's terms."""

    @abstractmethod
    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        """The arguments of the network, which in training returns a "loss"."""

    @abstractmethod
    def infer(self, examples: Sequence[Example]) -> list[Any]:
        """An output for each example of a batch."""

    @abstractmethod
    def decode(
        self, document: Document, examples: list[Example], outputs: list[Any], losses: Losses
    ) -> Document:
        """The document with the annotations that its examples' outputs stand for."""

    @abstractmethod
    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        """Those that take the recipe's `learning_rate`; the rest take `new_learning_rate`."""

    def vary(self, example: Example, random: Random) -> Example:
        """The example as one epoch sees it."""
        return example

    def prediction_budget(self) -> int:
        """Padded tokens in a batch. A CPU gains nothing from batching an encoder."""
        return 0 if self.hardware.device == "cpu" else 16384

    def use(self, hardware: Hardware) -> Self:
        self.hardware = hardware
        self.network.to(hardware.device)
        return self

    def tensors(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        device = self.network.device
        return {k: v.to(device, non_blocking=True) for k, v in self.collate(examples).items()}

    def predict(
        self, documents: Iterable[Document], *, progress: bool = False, losses: Losses | None = None
    ) -> list[Document]:
        """The documents with the model's annotations in place of any labels that they had."""
        losses = Counter() if losses is None else losses
        inputs = [without_labels(document, self.schema.task) for document in documents]
        encoded = [self.encode(document, losses) for document in inputs]
        examples = [example for own in encoded for example in own]
        sizes = [self.size(example) for example in examples]
        outputs: dict[int, Any] = {}
        self.network.eval()
        bar = tqdm(
            desc="predicting", total=len(examples), leave=False, disable=not progress or None
        )
        with torch.no_grad(), self.hardware.autocast(), bar:
            for batch in within_budget(range(len(examples)), sizes, self.prediction_budget()):
                outputs.update(zip(batch, self.infer([examples[i] for i in batch]), strict=True))
                bar.update(len(batch))
        in_order = (outputs[index] for index in range(len(examples)))
        return [
            self.decode(document, own, [next(in_order) for _ in own], losses)
            for document, own in zip(inputs, encoded, strict=True)
        ]

    def save_pretrained(self, folder: str | Path) -> None:
        refuse_existing(Path(folder))
        with staged(Path(folder)) as draft, pretrained.quiet(), pretrained.saving():
            self.network.save_pretrained(draft)
            self.tokenizer.save_pretrained(draft)

    @staticmethod
    def from_pretrained(
        source: str | Path,
        *,
        revision: str | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> "Extractor[Any]":
        """Load from a run folder, a model folder or a Hub id."""
        hardware = Hardware.choose(device, precision)
        with pretrained.loading("the model", str(source)):
            folder = Path(source)
            if not folder.exists() and isinstance(source, str):
                folder = Path(
                    snapshot_download(source, revision=revision, allow_patterns=list(MODEL_FILES))
                )
            if (folder / "model").is_dir():
                folder /= "model"
            settings = msgspec.json.decode(
                (folder / "config.json").read_bytes(), type=dict[str, Any]
            )
        model_type = str(settings.get("model_type"))
        if not model_type.startswith(_MODEL_TYPE_PREFIX):
            raise DocieError(
                f"{source} holds a model of the kind {quote(model_type)}, not one trained by "
                "docie-bench. Give a run folder, or train one with `docie-bench run`."
            )
        if settings.get("format_version", 0) > FORMAT_VERSION:
            raise DocieError(f"{source} has a newer format. Upgrade docie-bench to load it.")
        extractor_class = MODELS[model_type.removeprefix(_MODEL_TYPE_PREFIX)].extractor_class()
        network = pretrained.load_weights(extractor_class.network_class, str(folder))
        tokenizer = pretrained.load_tokenizer(str(folder), config=network.pretrained_config)
        return extractor_class(network, tokenizer).use(hardware)
