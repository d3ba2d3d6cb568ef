"""The base class of every model that trains: a network, with its encoding and its decoding."""

import shutil
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import msgspec
import torch
from torch import Tensor, nn
from transformers import CONFIG_MAPPING, AutoConfig, AutoModel, PreTrainedConfig

from docie_bench.documents import Document, Schema
from docie_bench.errors import DocieError
from docie_bench.files.writing import json_text, refuse_existing, staged
from docie_bench.tasks import task_of
from docie_bench.zoo import pretrained
from docie_bench.zoo.hardware import Hardware
from docie_bench.zoo.harness import Predictor
from docie_bench.zoo.parts.calibration import Calibration
from docie_bench.zoo.parts.passages import count_words
from docie_bench.zoo.saved import FORMAT_VERSION, SEEN_FILE, SavedModel, ordered_schema
from docie_bench.zoo.system import Omissions

Example = TypeVar("Example")


class ExtractorConfig(PreTrainedConfig):
    """A model's config.json. A subclass sets `model_type` to "docie-" and the model's name."""

    encoder_settings: dict[str, Any] | None = None
    schema: dict[str, Any] | None = None
    labels: list[str] | None = None
    options: dict[str, Any] | None = None
    thresholds: dict[str, float] | None = None
    calibration: dict[str, Any] | None = None
    longest_document: int = 0
    """The words of the longest training document. A longer one is read in passages; 0 for none."""
    entity_types: list[str] | None = None
    """Those of the given entities that it has learnt from, if it reads their types."""
    lexicon_size: int = 1
    keeps_training_strings: bool = False
    """The saved model holds words of its training documents."""
    knows_capitals: bool = True
    """False if the training text was all lower-case. Any input is then lower-cased."""
    base_model: str = ""
    format_version: int = FORMAT_VERSION

    @classmethod
    def describe(
        cls, encoder: PreTrainedConfig, schema: Schema, options: Mapping[str, Any]
    ) -> Self:
        return cls(
            encoder_settings=pretrained.sanitize_config(encoder.to_dict()),
            schema=msgspec.to_builtins(schema),
            labels=list(schema.labels),
            options=dict(options),
        )

    def read_schema(self) -> Schema:
        return ordered_schema(self.schema, self.labels or [])


class Extractor(ABC, Generic[Example]):
    """A trained model: documents in, annotated documents out.

    To use one, call `from_pretrained`, `predict` and `save_pretrained`. To write one, subclass
    `PairExtractor`, `EncoderExtractor` or this class, as docs/extending.md shows. Prediction is
    `encode`, `collate`, `infer` and `decode` in turn, and an example is whatever `encode` gives.

    Args:
        network: A `PreTrainedModel` of `network_class`. In training it returns a "loss".
        tokenizer: The tokenizer of its pretrained encoder.

    Example:
        The methods' examples go on from this one.

        >>> model = docie_bench.Extractor.from_pretrained("runs/first")
        >>> document = docie_bench.load("demo", "dev")[0]
        >>> examples = model.encode(document, Counter())
    """

    network_class: ClassVar[Any]
    encoder_types: ClassVar[tuple[str, ...]] = ()
    """The `model_type`s of the encoders that it works with. If empty, any encoder will do."""
    fits_fp16 = True
    """False for a network whose activations overflow in fp16."""
    gives_candidates = False
    """While set, predictions also hold facts below the threshold, each with its confidence."""

    min_confidence: float | None = None
    """If set, facts with at least this confidence are kept, whatever the model's threshold."""
    tunes_threshold = False
    """Whether its threshold for relations is tuned on dev, and so again after calibration."""

    def __init_subclass__(cls) -> None:
        """Register every model's network with transformers' Auto classes."""
        super().__init_subclass__()
        config_class = getattr(vars(cls).get("network_class"), "config_class", None)
        if config_class and config_class.model_type not in CONFIG_MAPPING:
            AutoConfig.register(config_class.model_type, config_class)
            AutoModel.register(config_class, cls.network_class)

    def __init__(self, network: Any, tokenizer: Any) -> None:
        self.network = network.eval()
        self.tokenizer = tokenizer
        self.options: Any = getattr(network, "options", None)
        self.schema: Schema = network.config.read_schema()
        self.task = task_of(self.schema)
        self.hardware = Hardware("cpu", "fp32")
        self.calibration = msgspec.convert(network.config.calibration, Calibration | None)
        self.seen: set[str] = set()
        """Hashes of its training and dev texts."""

    @staticmethod
    def from_pretrained(
        source: str | Path,
        *,
        revision: str | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> "Extractor[Any]":
        """Load a trained model.

        Args:
            source: A run folder, a model folder or a Hub id.
            revision: A branch, tag or commit on the Hub.
            settings: Changes to its decoding options, which its card lists.
            device: "auto", "cpu" or "cuda".
            precision: "auto", "fp32", "bf16", "fp16" or "int8".

        Returns:
            The model, on that device and ready to predict.

        Raises:
            DocieError: If there is no finished model there, or a setting cannot be changed.

        Example:
            >>> Extractor.from_pretrained("runs/first", settings={"max_labels": 1}).schema.task
            'relations'
        """
        saved = SavedModel(source, revision)
        if not saved.spec.has_weights:
            raise DocieError(f"{source} has no weights. Give it to predict or evaluate.")
        return cast(Extractor[Any], saved.load(settings, device, precision))

    def predict(
        self,
        documents: Iterable[Document],
        *,
        progress: bool = False,
        omissions: Omissions | None = None,
    ) -> list[Document]:
        """Annotate documents. The model never sees their labels.

        Args:
            documents: With their entities, if the task gives those.
            progress: Whether to show a progress bar.
            omissions: A counter that gains whatever had to be left out, by reason.

        Returns:
            The documents, with the model's annotations in place of any labels that they had.

        Raises:
            DocieError: If a document does not fit in memory, or the scores are not finite.

        Example:
            >>> [found.id for found in model.predict([document])] == [document.id]
            True
        """
        given: list[Any] = list(documents) if isinstance(documents, Iterable) else [None]
        if not all(isinstance(document, Document) for document in given):
            raise DocieError(
                "Extractor.predict takes a list of Documents, as docie_bench.load gives. "
                "For text of your own, use docie_bench.predict(run_folder, file)."
            )
        omissions = Counter() if omissions is None else omissions
        predictor = Predictor(self, given, omissions)
        predictor.infer(progress)
        return predictor.decode(omissions)

    def save_pretrained(self, folder: str | Path) -> None:
        """Write the config, the weights and the tokenizer into a new `folder`.

        Raises:
            DocieError: If the folder holds anything, or cannot be written.

        Example:
            >>> model.save_pretrained("my-model")
        """
        refuse_existing(Path(folder))
        with staged(Path(folder)) as draft, pretrained.quiet(), pretrained.saving():
            self.network.save_pretrained(draft)
            self.tokenizer.save_pretrained(draft)
            (draft / SEEN_FILE).write_text(json_text(sorted(self.seen)))
            for path in draft.iterdir():  # safetensors writes for its owner alone
                shutil.copymode(draft / SEEN_FILE, path)

    # What every model provides.

    @classmethod
    @abstractmethod
    def create(cls, encoder: str, schema: Schema, options: Mapping[str, Any]) -> Self:
        """Make an untrained model.

        Args:
            encoder: The pretrained model's Hub id or folder.
            schema: The task and its labels.
            options: A value for each field of the spec's options.

        Raises:
            DocieError: If the encoder cannot be loaded, or does not suit.

        >>> encoder = "sentence-transformers/all-MiniLM-L6-v2"
        >>> type(model).create(encoder, model.schema, {"max_labels": 1}).thresholds
        {}
        """

    @abstractmethod
    def encode(self, document: Document, omissions: Omissions) -> list[Example]:
        """Give a document's examples, with targets if it is labelled.

        A document without an example is predicted to have no facts.

        Args:
            document: The document to encode. Only a training document has its labels.
            omissions: Count here, by reason, whatever the examples cannot represent.

        >>> len(model.encode(document, Counter()))
        1
        """

    @abstractmethod
    def size(self, example: Example) -> int:
        """Give the example's number of tokens, by which batches are filled.

        >>> model.size(examples[0]) > len(document.tokens)
        True
        """

    @abstractmethod
    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        """The keyword arguments of the network for a batch, on the CPU.

        >>> model.collate(examples)["input_ids"].dim()
        2
        """

    @abstractmethod
    def infer(self, examples: Sequence[Example]) -> list[Any]:
        """Run the network on a batch, and give an output for each example.

        Leave the thresholds to `decode`, so that tuning them needs no second forward pass.

        >>> with torch.no_grad():
        ...     len(model.infer(examples)) == len(examples)
        True
        """

    @abstractmethod
    def decode(
        self, document: Document, examples: list[Example], outputs: list[Any], omissions: Omissions
    ) -> Document:
        """Give the document with the annotations that its examples' outputs stand for.

        Args:
            document: The document, without its labels.
            examples: What `encode` gave for it; at least one.
            outputs: What `infer` gave for each of those.
            omissions: Count here, by reason, whatever output has to be dropped.

        >>> with torch.no_grad():
        ...     model.decode(document, examples, model.infer(examples), Counter()).is_labelled
        True
        """

    @abstractmethod
    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        """Give the parameters that train at `learning_rate`. The rest use `new_learning_rate`.

        >>> model.network.classifier.weight in set(model.pretrained_parameters())
        False
        """

    # Optional hooks, in the order in which the harness calls them.

    @classmethod
    def check(cls, encoder: str, options: Mapping[str, Any]) -> None:
        """Raise DocieError if the encoder does not suit these options. No weights are loaded.

        >>> model.check("sentence-transformers/all-MiniLM-L6-v2", {})
        """
        pretrained.load_config(encoder, cls.encoder_types)

    def relabel(self, config: Any) -> Any:
        """For `run --from` on other labels: give a new network, with the weights that apply.

        Args:
            config: This network's config, with the new schema.

        Raises:
            DocieError: If the model cannot change its labels, as by default.

        >>> type(model.relabel(model.network.config)) is type(model.network)
        True
        """
        raise DocieError("This model cannot change its labels. Train it from its encoder instead.")

    def learn_from(self, teacher: "Extractor[Any]") -> None:
        """For `run --teacher`, if the spec has `takes_teacher`: keep the model to distil.

        Args:
            teacher: A trained model. It is given once, before the documents are encoded.
        """
        raise NotImplementedError

    def study(self, documents: Sequence[Document], omissions: Omissions) -> None:
        """Gather statistics, such as a lexicon, from the training documents before encoding.

        An override calls this one too, which finds out whether the text is cased.

        >>> model.study([replace(document, sentences=(("no", "capitals"),))], Counter())
        >>> model.as_read("Lark Bay")
        'lark bay'
        """
        self.network.config.knows_capitals = any(d.text != d.text.lower() for d in documents)
        if self.task.has_relations:
            lengths = [self.network.config.longest_document, *map(count_words, documents)]
            self.network.config.longest_document = max(lengths)

    def sample(self, examples: Sequence[Example], random: Random) -> Iterable[int]:
        """Give the indices of the training examples to keep for all epochs. By default, all.

        >>> list(model.sample(examples, Random(0)))
        [0]
        """
        return range(len(examples))

    def begin_training(self, examples: Sequence[Example]) -> None:
        """Prepare for training on these examples. Only the instance that trains gets this call.

        >>> model.begin_training(examples)
        """

    def is_empty(self, example: Example) -> bool:
        """Whether the example has nothing to extract. Each epoch samples `empty_share` of those.

        >>> model.is_empty(examples[0])
        False
        """
        return False

    def vary(self, example: Example, random: Random) -> Example:
        """Data augmentation: give the example for one epoch. Draw only from `random`.

        >>> model.vary(examples[0], Random(0)) is examples[0]
        True
        """
        return example

    def weight(self, example: Example) -> int:
        """How many terms the example adds to the loss, which is a mean over a batch's terms.

        >>> model.weight(examples[0]) == len(examples[0].pairs)
        True
        """
        return 1

    def calibrate(self, dev_score: Callable[[], float]) -> None:
        """After each epoch, tune the `thresholds` that `decode` applies.

        `dev_score` decodes the network's outputs on dev with the thresholds as they are then.

        >>> model.calibrate(lambda: -abs(model.thresholds["shift"] - 1.5))
        >>> model.thresholds["shift"]
        1.5
        """

    def calibrate_search(self, dev_score: Callable[..., float]) -> None:
        """Once, on the best epoch's weights, tune the `thresholds` that `infer` applies.

        Here `dev_score` runs the network over dev each time, unless it is given `infer=False`.

        >>> model.calibrate_search(lambda infer=True: 0.0)  # ATLOP has none
        """

    def prediction_budget(self) -> int:
        """Give the most padded tokens that a batch may have in prediction.

        On a CPU it is 0, so each example is a batch of its own, and no other affects its rounding.

        >>> model.prediction_budget() >= 0
        True
        """
        return 0 if self.hardware.device == "cpu" else 16384

    def for_schema(self, schema: Schema) -> Self | None:
        """Give this model for another task or other labels, or None if that needs training.

        >>> model.for_schema(replace(model.schema, labels={"owns": "owns"})) is None
        True
        """
        return None

    # What the hooks can use.

    @property
    def thresholds(self) -> dict[str, float]:
        """The thresholds that were tuned on dev. They are saved with the model, in its config."""
        if self.network.config.thresholds is None:
            self.network.config.thresholds = {}
        return self.network.config.thresholds

    @thresholds.setter
    def thresholds(self, tuned: Mapping[str, float]) -> None:
        self.network.config.thresholds = dict(tuned)

    def as_read(self, text: str) -> str:
        """The text that the tokenizer should get. Its character offsets stay the same."""
        if self.network.config.knows_capitals:
            return text
        return "".join(letter.lower()[0] for letter in text)  # "İ" would become two

    def tensors(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        """What `collate` gives, on the network's device."""
        return self.to_device(self.collate(examples))

    def to_device(self, arrays: Mapping[str, Any]) -> dict[str, Tensor]:
        """Arrays or tensors, as tensors on the network's device."""
        device = self.network.device
        return {k: torch.as_tensor(v).to(device, non_blocking=True) for k, v in arrays.items()}
