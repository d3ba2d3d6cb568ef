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
from docie_bench.runs import processes
from docie_bench.runs.folder import RunFolder
from docie_bench.runs.layout import TRACKING_FOLDER
from docie_bench.training.checkpoints import Checkpoints, Progress
from docie_bench.training.estimate import Estimate
from docie_bench.training.gradients import Gradients
from docie_bench.training.interrupts import Interrupts
from docie_bench.training.radam import FusedRAdam
from docie_bench.training.recipe import Recipe, RunOptions
from docie_bench.training.tracking import tracking
from docie_bench.training.updates import Updates
from docie_bench.zoo.extractor import Extractor
from docie_bench.zoo.system import Omissions

logger = logging.getLogger(__name__)

_STEPS_BETWEEN_CHECKS = 10  # reading the loss makes a GPU wait


def make_optimizer(extractor: Extractor[Any], recipe: Recipe) -> torch.optim.Optimizer:
    old = set(extractor.pretrained_parameters())
    parameters: dict[tuple[float, float], list[Tensor]] = {}
    for parameter in (p for p in extractor.network.parameters() if p.requires_grad):
        rate = recipe.learning_rate if parameter in old else recipe.new_learning_rate
        decay = recipe.weight_decay if parameter.dim() > 1 else 0.0
        parameters.setdefault((rate, decay), []).append(parameter)
    groups = [
        {"params": group, "lr": rate, "initial_lr": rate, "weight_decay": decay}
        for (rate, decay), group in parameters.items()
    ]
    if recipe.optimizer == "radam":
        return FusedRAdam(groups)
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, fused=True)
    return torch.optim.AdamW(groups, fused=True)


class Trainer:
    """Goes on from `progress`. `evaluate` gives the dev scores whose sum chooses the epoch."""

    def __init__(
        self,
        updates: Updates,
        evaluate: Callable[[Omissions], dict[str, float]],
        progress: Progress,
        checkpoints: Checkpoints,
        folder: RunFolder,
        options: RunOptions,
    ) -> None:
        self.updates, self.evaluate, self.progress = updates, evaluate, progress
        self.checkpoints, self.folder, self.options = checkpoints, folder, options
        self.extractor, self.recipe = updates.extractor, updates.recipe
        self.steps = self.recipe.epochs * updates.per_epoch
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

    def train(self, settings: dict[str, Any], advice: str) -> None:
        """Leave the epoch with the best dev score in the run folder. Trackers get `settings`."""
        progress = self.progress
        processes.gather(lambda: self.checkpoints.restore(self.optimizer, self.scaler))
        if progress.step:
            logger.info(f"Resuming after step {progress.step:,} of {self.steps:,}.")
        gradients, estimate = Gradients(self.updates, self.accelerator, self.scaler), Estimate()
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
                if left := estimate.after_step(self.steps - progress.step):
                    logger.info(f"Training will take about {left} more.{advice}")

                ends_epoch = progress.step % self.updates.per_epoch == 0
                is_check = ends_epoch or progress.step % _STEPS_BETWEEN_CHECKS == 0
                if is_check:
                    self._read_losses()
                if ends_epoch:
                    self._end_epoch()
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
        epoch, loss = len(progress.epochs) + 1, progress.loss_sum / self.updates.per_epoch
        progress.epochs.append({"epoch": epoch, "loss": loss, **scores})
        progress.loss_sum, progress.thresholds = 0.0, dict(self.extractor.thresholds)
        # On a tie the later epoch wins: it has trained for longer.
        is_best = sum(scores.values()) >= progress.best_score
        if is_best:
            progress.best_epoch, progress.best_score = epoch, sum(scores.values())
            processes.on_main(lambda: self.checkpoints.save_best(progress))
        self._track({f"dev/{name}": score for name, score in scores.items()})
        shown = ", ".join(f"{name} {100 * score:.2f}" for name, score in scores.items())
        logger.info(
            f"Epoch {epoch}/{self.recipe.epochs}: loss {loss:.4f}, dev {shown}"
            + (" (best)" if is_best else "")
            + "".join(f"; {reason}: {count:,}" for reason, count in (+omissions).items())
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
        progress, best = self.progress, self.checkpoints.best_model(self.progress)
        kept = f" The best model so far is in {best}." if progress.best_epoch else ""
        or_fp32 = "" if progress.precision == "fp32" else " or with --precision fp32"
        return DocieError(
            f"Training diverged by step {progress.step:,}: the loss or the weights are not finite."
            f"{kept} Start again in another --output, with lower learning rates (--set){or_fp32}."
        )
