"""The training loop."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, state
from torch import Tensor
from tqdm import tqdm

from docie_bench.errors import DocieError
from docie_bench.metrics.bootstrap import MIN_DOCUMENTS
from docie_bench.notes import describe_omission
from docie_bench.runs import processes
from docie_bench.runs.folder import RunFolder
from docie_bench.runs.layout import TRACKING_FOLDER
from docie_bench.training.batches import BatchSampler, GradientAccumulator
from docie_bench.training.checkpoints import Checkpoints, Progress
from docie_bench.training.estimate import TimeEstimate
from docie_bench.training.interrupts import Interrupts
from docie_bench.training.optimizers import make_optimizer
from docie_bench.training.recipe import RunOptions
from docie_bench.training.tracking import tracking
from docie_bench.zoo.system import Omissions

logger = logging.getLogger(__name__)

_STEPS_BETWEEN_CHECKS = 10  # reading the loss makes a GPU wait


class Trainer:
    """Goes on from `progress`. `evaluate` gives the dev scores whose sum chooses the epoch."""

    def __init__(
        self,
        sampler: BatchSampler,
        evaluate: Callable[[Omissions], dict[str, float]],
        progress: Progress,
        checkpoints: Checkpoints,
        folder: RunFolder,
        options: RunOptions,
        dev_documents: int,
    ) -> None:
        self.sampler = sampler
        self.evaluate = evaluate
        self.progress = progress
        self.checkpoints = checkpoints
        self.folder = folder
        self.options = options
        self.extractor = sampler.extractor
        self.recipe = sampler.recipe
        self.steps = self.recipe.epochs * sampler.per_epoch
        # On a handful of documents, an early epoch often scores best by chance.
        self._first_choice = self.recipe.epochs // 2 + 1 if dev_documents < MIN_DOCUMENTS else 1
        hardware = self.extractor.hardware
        # accelerate fixes a precision and a device for the life of the process, and the next run
        # may want others. So it is given neither.
        self.accelerator = Accelerator(
            mixed_precision=None if state.is_initialized() else "no",
            device_placement=False,
            cpu=hardware.device == "cpu" and processes.world_size() > 1,
            # After a retry, the processes have not made equally many forward passes.
            kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False)],
            log_with=options.track,
            project_dir=folder.path / TRACKING_FOLDER,
        )
        self.optimizer = make_optimizer(self.extractor, self.recipe)
        self.scaler = torch.GradScaler(hardware.device, enabled=hardware.precision == "fp16")
        self.interrupts = Interrupts()
        self._unread_losses: list[Tensor] = []
        self._last_save = time.monotonic()
        self._start = self._last_save - progress.seconds

    def train(self, settings: dict[str, Any], advice: str, held_out: tuple[int, int]) -> None:
        """Leave the epoch with the best dev score in the run folder. Trackers get `settings`.

        held_out: the tokens of dev and test, which count in the estimate of the time left.
        """

        def say(left: str | None) -> None:
            nonlocal advice
            if left:
                logger.info(f"Training will take about {left} more.{advice}")
                advice = ""  # once is enough

        progress = self.progress
        processes.gather(lambda: self.checkpoints.restore(self.optimizer, self.scaler))
        if progress.step:
            logger.info(f"Resuming after step {progress.step:,} of {self.steps:,}.")
        gradients = GradientAccumulator(self.sampler, self.accelerator, self.scaler)
        step_tokens = self.sampler.step_tokens(self.steps)[progress.step :]
        estimate = TimeEstimate(step_tokens, self.recipe.epochs - len(progress.epochs), *held_out)
        with (
            self.interrupts,
            self.extractor.hardware.attention(),
            tracking(self.accelerator, self.folder.path, settings, progress.step),
            tqdm(None, "training", self.steps, False, initial=progress.step, disable=None) as bar,
        ):
            while progress.step < self.steps:
                self._unread_losses.append(gradients.compute(progress.step))
                self.update_weights()
                progress.step += 1
                bar.update()
                say(estimate.after_step())

                ends_epoch = progress.step % self.sampler.per_epoch == 0
                is_check = ends_epoch or progress.step % _STEPS_BETWEEN_CHECKS == 0
                if is_check:
                    self._read_losses()
                if ends_epoch:
                    self._end_epoch()
                    say(estimate.after_evaluation())
                if (is_check or processes.world_size() == 1) and self._is_time_to_save():
                    self._save()
            progress.seconds = time.monotonic() - self._start
            processes.on_main(lambda: self.checkpoints.conclude(progress))

    def update_weights(self) -> None:
        if self.recipe.clip:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.extractor.network.parameters(), self.recipe.clip)
        for group in self.optimizer.param_groups:
            group["lr"] = group["initial_lr"] * self.recipe.rate(self.progress.step, self.steps)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def _read_losses(self) -> None:
        if not self._unread_losses:
            return
        parts = processes.gather(torch.stack(self._unread_losses).tolist)
        self._unread_losses.clear()
        losses = [sum(step_parts) for step_parts in zip(*parts, strict=True)]
        for loss in losses:  # singly, so that the sum's rounding does not depend on when it is read
            self.progress.loss_sum += loss
        if not math.isfinite(self.progress.loss_sum):
            raise self._diverged()
        rate = self.recipe.learning_rate * self.recipe.rate(self.progress.step - 1, self.steps)
        self._track({"train/loss": sum(losses) / len(losses), "train/learning_rate": rate})

    def _end_epoch(self) -> None:
        self._check_weights()
        progress, omissions = self.progress, Counter[str]()
        scores = self.evaluate(omissions)
        epoch = len(progress.epochs) + 1
        loss = progress.loss_sum / self.sampler.per_epoch
        progress.epochs.append({"epoch": epoch, "loss": loss, **scores})
        progress.loss_sum = 0.0
        progress.thresholds = dict(self.extractor.thresholds)
        # On a tie the later epoch wins: it has trained for longer.
        is_best = sum(scores.values()) >= progress.best_score or epoch <= self._first_choice
        if is_best:
            progress.best_epoch = epoch
            progress.best_score = sum(scores.values())
            processes.on_main(lambda: self.checkpoints.save_best(progress))
        self._track({f"dev/{name}": score for name, score in scores.items()})
        shown = ", ".join(f"{name} {100 * score:.2f}" for name, score in scores.items())
        logger.info(
            f"Epoch {epoch}/{self.recipe.epochs}: loss {loss:.4f}, dev {shown}"
            + (" (saved)" if is_best else "")
            + "".join(f"; {describe_omission(*item)}" for item in (+omissions).items())
        )

    def _is_time_to_save(self) -> bool:
        waited = processes.on_main(lambda: time.monotonic() - self._last_save)
        return self.interrupts.is_pending() or waited >= self.options.save_every

    def _save(self) -> None:
        self._read_losses()
        self._check_weights()
        progress = self.progress
        progress.seconds = time.monotonic() - self._start
        processes.on_main(lambda: self.checkpoints.save(progress, self.optimizer, self.scaler))
        self._last_save = time.monotonic()
        self.interrupts.deliver(f"Stopping, with the state saved after step {progress.step:,}.")

    def _track(self, values: dict[str, float]) -> None:
        self.accelerator.log(values, self.progress.step)

    def _check_weights(self) -> None:
        sums = [parameter.detach().sum() for parameter in self.extractor.network.parameters()]
        if not torch.stack(sums).isfinite().all():
            raise self._diverged()

    def _diverged(self) -> DocieError:
        progress = self.progress
        best = self.checkpoints.best_model(self.progress)
        kept = f" The best model so far is in {best}." if progress.best_epoch else ""
        or_fp32 = "" if progress.precision == "fp32" else " or with --precision fp32"
        return DocieError(
            f"Training diverged by step {progress.step:,}: the loss or the weights are not finite."
            f"{kept} Start again in another --output, with lower learning rates (--set){or_fp32}."
        )
