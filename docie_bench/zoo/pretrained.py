"""Loading from a folder or the Hub: safetensors only, never a model's own code."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase

from docie_bench.errors import DocieError, quote


@contextmanager
def quiet() -> Iterator[None]:
    """Without transformers' load reports and bars; what matters in them is raised here."""
    verbosity = transformers.logging.get_verbosity()
    previous = transformers.logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True})
    )
    transformers.logging.set_verbosity(logging.ERROR)
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(previous)


@contextmanager
def loading(what: str, source: str) -> Iterator[None]:
    try:
        with quiet():
            yield
    except DocieError:
        raise
    except Exception as error:  # the libraries raise many kinds for a missing or damaged file
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
        raise DocieError(
            f"Cannot load {what} {quote(source)}: {reason}. Give a Hub id that you can reach, or "
            "a folder with config.json, model.safetensors and the tokenizer's files."
        ) from None


def load_config(source: str, model_types: Sequence[str]) -> PreTrainedConfig:
    with loading("the encoder", source):
        settings, _ = PreTrainedConfig.get_config_dict(source)
        if not settings:
            raise FileNotFoundError("it has no config.json")
        if settings.get("model_type") not in model_types:
            raise DocieError(
                f"The encoder {quote(source)} is of the kind {quote(settings.get('model_type'))}. "
                f"This model works with: {', '.join(model_types)}."
            )
        config: PreTrainedConfig = AutoConfig.from_pretrained(source, trust_remote_code=False)
    return config


def load_tokenizer(source: str, **options: Any) -> PreTrainedTokenizerBase:
    with loading("the tokenizer of", source):
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(
            source, trust_remote_code=False, **options
        )
        # Without its files a tokenizer loads all the same, and reads every word as unknown.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise FileNotFoundError("it has no vocabulary")
    return tokenizer


def load_weights(network_class: Any, source: str, **options: Any) -> Any:
    with loading("the weights of", source):
        network, report = network_class.from_pretrained(
            source, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **options
        )
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"{len(missing)} tensors are missing, such as {missing[0]}")
    return network


def portable_settings(config: PreTrainedConfig) -> dict[str, Any]:
    """A config as plain values, without the path that it was loaded from."""
    return {k: v for k, v in config.to_dict().items() if k not in ("_name_or_path", "auto_map")}


@contextmanager
def saving() -> Iterator[None]:
    """safetensors, tokenizers and torch each have an exception of their own for a full disk."""
    try:
        yield
    except (OSError, DocieError):
        raise
    except Exception as error:
        raise OSError(str(error)) from error


def cached_revision(source: str) -> str | None:
    """The commit of a Hub model that was just loaded; None for a folder."""
    found = None if Path(source).exists() else try_to_load_from_cache(source, "config.json")
    return Path(found).parent.name if isinstance(found, str) else None
