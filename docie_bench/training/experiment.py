"""One run from start to end: train, choose on dev, predict the test split, score the file."""

import logging
import platform
import shutil
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from transformers import set_seed

from docie_bench.documents import Document
from docie_bench.errors import DocieError
from docie_bench.exporting import write_submission
from docie_bench.files.writing import remove, staged
from docie_bench.results import Result, RunRecord
from docie_bench.training.plan import Plan
from docie_bench.training.run_folder import RunFolder
from docie_bench.training.supervisor import Supervisor
from docie_bench.training.trainer import ExtractorTrainer
from docie_bench.training.updates import Updates
from docie_bench.zoo import pretrained
from docie_bench.zoo.extractor import Extractor, Losses
from docie_bench.zoo.hardware import Hardware, keep_freed_memory

logger = logging.getLogger(__name__)

_SMALL_PRESET_ADVICE = " The paper preset is meant for a GPU: on a CPU, try --preset small."


def run_experiment(
    plan: Plan, seed: int, folder: RunFolder, hardware: Hardware, save_every: float
) -> Result:
    advice = _SMALL_PRESET_ADVICE if (plan.preset, hardware.device) == ("paper", "cpu") else ""
    logger.info(f"Loading {plan.recipe.encoder}.{advice}")
    set_seed(seed)
    keep_freed_memory()
    extractor_class = plan.model.extractor_class()
    extractor = extractor_class.create(
        plan.recipe.encoder, plan.benchmark.schema, plan.recipe.options
    )
    updates = Updates(extractor.use(hardware), plan.train.documents, plan.recipe, seed)
    if not updates.examples:
        raise DocieError(f"{plan.train.path}: no document has anything to learn. Check --train.")
    losses = {"train": updates.losses, "dev": Counter[str](), "test": Counter[str]()}
    for role in ("dev", "test"):
        for document in plan.splits[role].documents:
            extractor.encode(document, losses[role])

    with folder.claim():
        logger.info(
            f"Training {plan.model.name} on {len(plan.train.documents):,} documents of "
            f"{plan.benchmark.name}, seed {seed}, {hardware.describe()}, {hardware.precision}, "
            f"in {folder.path}"
        )
        supervisor = _train(plan, updates, folder, save_every, advice)
        del extractor, updates
        best = Extractor.from_pretrained(
            folder.model, device=hardware.device, precision=hardware.precision
        )
        decoding: Losses = Counter()
        result = _test(
            plan, best.predict(plan.test.documents, progress=True, losses=decoding), folder
        )
        losses["test"] |= decoding
        record = RunRecord(
            model=plan.model.name,
            preset=plan.preset,
            recipe=plan.recipe.settings() | {"encoder": _public_name(plan.recipe.encoder)},
            seed=seed,
            splits=plan.records,
            official_training=plan.is_official,
            shared_documents=plan.shared,
            epochs=supervisor.progress.epochs,
            best_epoch=supervisor.progress.best_epoch,
            losses={role: dict(sorted((+own).items())) for role, own in losses.items()},
            encoder_revision=pretrained.cached_revision(plan.recipe.encoder),
            precision=hardware.precision,
            hardware=hardware.describe(),
            versions=_versions(),
            seconds=round(supervisor.seconds, 1),
        )
        notes = [*plan.notes(), *result.notes]
        notes += [
            f"In the {role} split: {count:,} {reason}."
            for role, own in record.losses.items()
            for reason, count in own.items()
        ]
        result = replace(result, run=record, notes=list(dict.fromkeys(notes)))
        result.save(folder.result)
        logger.info(
            f"Finished with the model of epoch {record.best_epoch}. The run is in {folder.path}"
        )
    return result


def _train(
    plan: Plan, updates: Updates, folder: RunFolder, save_every: float, advice: str
) -> Supervisor:
    """Leave the epoch with the best dev score in the folder's model."""

    def evaluate() -> dict[str, float]:
        predicted = updates.extractor.predict(plan.dev.documents, progress=True)
        scores = plan.dev_scorer(predicted).scores
        return {name: scores[name] for name in plan.benchmark.select_by}

    supervisor = Supervisor(updates, folder.checkpoints, evaluate, save_every, advice)
    try:
        with pretrained.quiet():
            trainer = ExtractorTrainer(updates, supervisor)
            trainer.train(str(supervisor.checkpoint) if supervisor.checkpoint else None)
    finally:
        supervisor.bar.close()
    remove(folder.model)
    with staged(folder.model) as draft:
        shutil.copytree(supervisor.best_model, draft)
    return supervisor


def _test(plan: Plan, predicted: list[Document], folder: RunFolder) -> Result:
    native = plan.metric.native(predicted, plan.benchmark.schema)
    path = folder.path / plan.metric.file_name
    plan.metric.write(native, path)
    if plan.test_scorer:
        return plan.test_scorer(path)
    note = f"The test documents have no labels, so there is no score. See {path.name}."
    if plan.benchmark.blind_test and not plan.test.is_file:
        write_submission(native, folder.path / "submission.zip")
        note = f"{plan.benchmark.blind_test} This run's is submission.zip."
    return Result.unscored(plan.benchmark.name, plan.records["test"], plan.metric.name, note)


def _public_name(encoder: str) -> str:
    """Results get shared, so a folder goes by its name alone."""
    return f"folder:{Path(encoder).resolve().name}" if Path(encoder).is_dir() else encoder


def _versions() -> dict[str, Any]:
    packages = {name: version(name) for name in ("docie-bench", "torch", "transformers")}
    return packages | {"python": platform.python_version()}
