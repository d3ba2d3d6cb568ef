"""One run from start to end: train, select on dev, predict the test split, score the file."""

import logging
import time
from collections import Counter
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec.structs import replace
from transformers import set_seed

from docie_bench.documents import Document
from docie_bench.errors import DocieError
from docie_bench.notes import RunNote
from docie_bench.runs import processes
from docie_bench.runs.folder import RunFolder
from docie_bench.scoring.results import Result
from docie_bench.training.batches import BatchSampler
from docie_bench.training.calibration import calibrate
from docie_bench.training.checkpoints import Checkpoints, Progress
from docie_bench.training.completion import Completion
from docie_bench.training.int8 import int8_pays
from docie_bench.training.outcome import finish, flat_loss, run_record, too_short, write_predictions
from docie_bench.training.plan import Plan
from docie_bench.training.recipe import RunOptions
from docie_bench.training.shared_predictor import SharedPredictor
from docie_bench.training.trainer import Trainer
from docie_bench.zoo import pretrained
from docie_bench.zoo.extractor import Extractor
from docie_bench.zoo.hardware import Hardware, needing_memory
from docie_bench.zoo.harness import copy_for_training, move_to
from docie_bench.zoo.parts.thresholds import describe_thresholds
from docie_bench.zoo.saved import SavedModel, public_name
from docie_bench.zoo.system import Omissions

logger = logging.getLogger(__name__)

_SMALL_PRESET_ADVICE = " The {} preset is slow on a CPU: for a quick run, try --preset small."


def run_experiment(plan: Plan, seed: int, folder: RunFolder, options: RunOptions) -> Result:
    hardware = Hardware.choose(options.device, options.precision)
    is_slow = hardware.device == "cpu" and plan.preset != "small" and "small" in plan.model.presets
    advice = _SMALL_PRESET_ADVICE.format(plan.preset) if is_slow else ""
    logger.info(f"Loading {plan.start.name if plan.start else plan.recipe.encoder}.{advice}")
    set_seed(seed)
    extractor = move_to(_untrained(plan), hardware)
    recipe = plan.recipe_on(hardware.device)
    if plan.teacher:
        extractor.learn_from(Extractor.from_pretrained(plan.teacher.folder, device="cpu"))
    hardware = extractor.hardware
    train = plan.data.splits["train"]
    documents, completion = train.documents, None
    if recipe.options.get("rules"):
        completion = Completion(documents, plan.data.documents("dev"), extractor.schema)
        documents = completion.documents
    sampler = BatchSampler(extractor, documents, recipe, seed)
    if not sampler.per_epoch:
        raise DocieError(f"{train.path}: no document has anything to learn. Check --train.")
    # Encoded now, so that a document which the model refuses costs no training.
    dev, test = (SharedPredictor(extractor, plan.data.documents(role)) for role in ("dev", "test"))
    settings = recipe.settings() | {"encoder": public_name(recipe.encoder)}

    with folder.claim():
        logger.info(
            f"Training {plan.model.name} on {len(train.documents):,} documents of "
            f"{plan.benchmark.name}, seed {seed}, {hardware.describe()}, {hardware.precision}, "
            f"in {folder.path}"
        )
        if completion:
            processes.on_main(lambda: completion.list_rules(folder.path))
        checkpoints = Checkpoints(folder, extractor)
        progress = processes.on_main(lambda: _progress(plan, sampler, checkpoints))
        if checkpoints.is_over:
            logger.info("Resuming after the last step.")
        else:
            extractor.thresholds |= progress.thresholds
            evaluate = partial(_calibrated_scores, plan, dev)
            with pretrained.quiet(), needing_memory("the weights and the optimiser"):
                trainer = Trainer(
                    sampler, evaluate, progress, checkpoints, folder, options, dev.size
                )
                tracked = {"model": plan.model.name, "seed": seed, **settings}
                trainer.train(tracked, advice, (dev.tokens, test.tokens))
            del trainer  # with the optimiser's state

        started = time.monotonic()
        extractor.network.to("cpu")
        dev.own.extractor = test.own.extractor = Extractor.from_pretrained(
            folder.model, device=hardware.device, precision=hardware.precision
        )
        _calibrate_search(plan, dev)
        calibration_notes = _calibrate_confidences(plan, dev, folder)
        omissions = {"dev": dev.encoding_omissions, "test": test.encoding_omissions}
        _predict(plan, dev, omissions["dev"], folder.dev, options)
        test.infer()
        predicted = _predict(plan, test, omissions["test"], folder.path, options)
        seconds = progress.seconds + time.monotonic() - started
        in_int8 = int8_pays(dev, lambda: 100 * fmean(_dev_scores(plan, dev, Counter()).values()))
        processes.on_main(lambda: SavedModel(folder.model).update_config(predicts_in_int8=in_int8))
        record = run_record(plan, seed, {"train": sampler.omissions, **omissions}, seconds)
        record = replace(
            record,
            recipe=settings,
            epochs=progress.epochs,
            best_epoch=progress.best_epoch,
            encoder_revision=progress.encoder_revision,
            precision=hardware.precision,
            hardware=hardware.describe(),
            versions=record.versions | {name: version(name) for name in ("torch", "transformers")},
        )
        notes = [*progress.notes, *too_short(plan, record, progress.step), *flat_loss(record)]
        notes += [*([completion.note] if completion else []), *calibration_notes]
        result = processes.on_main(lambda: finish(plan, predicted, record, notes, folder))
        processes.on_main(checkpoints.clear)
    return result


def _untrained(plan: Plan) -> Extractor[Any]:
    schema, recipe = plan.benchmark.model_schema, plan.recipe
    if plan.start:
        trained = Extractor.from_pretrained(plan.start.folder, device="cpu")
        extractor = copy_for_training(trained, schema, recipe.options)
    else:
        extractor = plan.model.extractor_class(recipe.options).create(
            recipe.encoder, schema, recipe.options
        )
        extractor.network.config.base_model = public_name(recipe.encoder)
    extractor.seen = plan.data.seen
    return extractor


def _progress(plan: Plan, sampler: BatchSampler, checkpoints: Checkpoints) -> Progress:
    """Where the run stands, with a note on whatever has changed since it was saved."""
    hardware, recipe = sampler.extractor.hardware, sampler.recipe
    setup = f"{hardware.describe()} with token_budget={recipe.token_budget}"
    revision = None if plan.start else pretrained.cached_revision(recipe.encoder)
    revision = revision or plan.encoder_fingerprint
    progress = checkpoints.read_progress() or Progress(hardware.precision, setup)
    if progress.precision != hardware.precision:
        raise DocieError(
            f"The run in {checkpoints.folder.parent} began in {progress.precision}, not "
            f"{hardware.precision}. Resume it with --precision {progress.precision}, or choose "
            "another --output."
        )
    if progress.setup != setup and not checkpoints.is_over:
        progress.notes.append(
            RunNote.RESUMED_ELSEWHERE(step=progress.step, before=progress.setup, after=setup)
        )
    progress.setup = setup
    progress.encoder_revision = progress.encoder_revision or revision
    if progress.encoder_revision != revision:
        progress.notes.append(
            RunNote.RESUMED_WITH_OTHER_ENCODER(before=progress.encoder_revision, after=revision)
        )
    return progress


def _dev_scores(plan: Plan, dev: SharedPredictor, omissions: Omissions) -> dict[str, float]:
    scores = plan.data.dev_scorer(dev.decode(omissions)).scores
    return {name: scores[name] for name in plan.benchmark.select_by}


def _calibrated_scores(plan: Plan, dev: SharedPredictor, omissions: Omissions) -> dict[str, float]:
    dev.infer()
    dev.own.extractor.calibrate(lambda: sum(_dev_scores(plan, dev, Counter()).values()))
    return _dev_scores(plan, dev, omissions)


def _calibrate_search(plan: Plan, dev: SharedPredictor) -> None:
    def dev_score(infer: bool = True) -> float:
        if infer:
            dev.infer()
        return sum(_dev_scores(plan, dev, Counter()).values())

    extractor = dev.own.extractor
    extractor.calibration = None  # a run that was stopped at its very end has saved one
    extractor.calibrate_search(dev_score)
    if extractor.thresholds:
        logger.info(describe_thresholds(extractor.thresholds))


def _calibrate_confidences(plan: Plan, dev: SharedPredictor, folder: RunFolder) -> list[str]:
    """Save the model with all that was tuned on dev. Gives notes."""
    extractor = dev.own.extractor
    dev.infer()
    extractor.gives_candidates = extractor.tunes_threshold
    predicted = dev.decode(Counter())
    extractor.gives_candidates = False
    scorer = plan.data.dev_scorer
    extractor.calibration, notes = calibrate(predicted, scorer, extractor.tunes_threshold)
    tuned = {"thresholds": extractor.thresholds, "calibration": extractor.calibration}
    processes.on_main(lambda: SavedModel(folder.model).update_config(**tuned))
    return notes


def _predict(
    plan: Plan, predictor: SharedPredictor, omissions: Omissions, folder: Path, options: RunOptions
) -> list[Document]:
    predicted = predictor.decode(omissions)
    candidates = None
    if options.candidates:
        predictor.own.extractor.gives_candidates = True
        predictor.infer()
        candidates = predictor.decode(Counter())
        predictor.own.extractor.gives_candidates = False
    processes.on_main(lambda: write_predictions(plan, folder, predicted, candidates))
    return predicted
