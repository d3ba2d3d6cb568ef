"""ATLOP, GADePo and KAPipe's ATLOP side by side: same encoder, documents and precision."""

import argparse
import copy

import torch
from common import build, encoder_folder, fit_first_pass, redocred_documents
from msgspec.structs import replace
from tabulate import tabulate
from timing import network_clock, profile, take_turns
from transformers import AutoConfig

from docie_bench import Plan
from docie_bench.training.batches import BatchSampler
from docie_bench.training.optimizers import make_optimizer
from docie_bench.zoo.hardware import Hardware
from docie_bench.zoo.parts.batching import token_budget_batches
from docie_bench.zoo.quantization import quantize

SMALL = "sentence-transformers/all-MiniLM-L6-v2"


class Workloads:
    """An epoch of training, and prediction from documents to relations."""

    def __init__(self, model, encoder, documents, preset="paper", precision="auto", **changes):
        self.extractor, self.recipe = build(
            model, "redocred", encoder, preset, precision, **changes
        )
        if self.extractor.first_pass:
            fit_first_pass(self.extractor)
        if self.extractor.hardware.device == "cuda":  # as in a run
            budget = Plan(model, "demo", preset=preset).recipe_on("cuda").token_budget
            self.recipe = replace(self.recipe, token_budget=budget)
        self.optimizer = make_optimizer(self.extractor, self.recipe)
        self.documents = documents
        self.sampler = BatchSampler(self.extractor, documents, self.recipe, seed=0)

    def train(self):
        extractor, sampler = self.extractor, self.sampler
        network = extractor.network.train()
        for step in range(sampler.per_epoch):
            examples = sampler.at(step)
            shares = sampler.loss_weights(examples)
            for batch in token_budget_batches(examples, sampler.sizes, self.recipe.token_budget):
                with extractor.hardware.autocast():
                    loss = network(**extractor.tensors([examples[i] for i in batch]))["loss"]
                (loss * sum(shares[i] for i in batch)).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), self.recipe.clip)
            self.optimizer.step()
            self.optimizer.zero_grad()
        loss.item()  # waits for a GPU

    def predict(self):
        self.extractor.predict(self.documents)

    def in_int8(self):
        """A function that does the same prediction with a quantized copy of the model."""
        quantized = copy.deepcopy(self.extractor)
        quantize(quantized)
        return lambda: quantized.predict(self.documents)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default=SMALL, help="or random:roberta-base, or -large")
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--models", nargs="+", default=["atlop", "gadepo"])
    parser.add_argument("--kapipe", action="store_true", help="see `make bench-peer`")
    parser.add_argument("--first-pass", action="store_true", help="also time each model with it")
    parser.add_argument("--documents", type=int, default=120 if torch.cuda.is_available() else 8)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--profile", action="store_true", help="also say where the time goes")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    hardware = Hardware.choose(precision=arguments.precision)
    source, documents = redocred_documents(arguments.documents)
    print(f"{arguments.encoder}, {arguments.preset}, {len(documents)} {source} documents")
    print(f"{hardware.describe()}, {hardware.precision}\n")
    # KAPipe has AdamW, and a classifier as wide as the encoder.
    width = AutoConfig.from_pretrained(encoder_folder(arguments.encoder)).hidden_size
    changes = {"optimizer": "adamw", "classifier_width": width} if arguments.kapipe else {}
    setup = arguments.encoder, documents, arguments.preset, arguments.precision
    ours = {model: Workloads(model, *setup, **changes) for model in arguments.models}
    for model in arguments.models if arguments.first_pass else ():
        ours[f"{model}, first pass"] = Workloads(model, *setup, first_pass=True, **changes)
    systems = dict(ours)
    if arguments.kapipe:
        from kapipe_atlop import KapipeWorkloads

        systems = {"KAPipe": KapipeWorkloads(ours[arguments.models[0]]), **ours}
    work = {("train", name): system.train for name, system in systems.items()}
    work |= {("predict", name): system.predict for name, system in systems.items()}
    if hardware.device == "cpu":
        work |= {("predict", f"{name}, int8"): system.in_int8() for name, system in ours.items()}
    seconds = take_turns(work, arguments.rounds, network_clock())
    first = next(iter(systems))
    rows = [
        [task, name, len(documents) / taken, seconds[task, first] / taken]
        for (task, name), taken in seconds.items()
    ]
    print(tabulate(rows, ["task", "system", "documents/s", f"/ {first}'s"], floatfmt=".2f"))
    for task, name in work if arguments.profile else ():
        print(f"\n{name}, {task}: {profile(work[task, name])}")


if __name__ == "__main__":
    main()
