"""What a pair model's first pass gains and costs in dev F1. Each row has its own best threshold."""

import argparse
from collections import Counter

from tabulate import tabulate

import docie_bench
from docie_bench.zoo.harness import Predictor
from docie_bench.zoo.parts.thresholds import tune_shift


def best_f1(predictor, scorer, weight):
    """With this weight of the first pass."""
    thresholds = predictor.extractor.thresholds

    def f1():
        return scorer(predictor.decode(Counter())).scores["f1"]

    thresholds["first_pass"] = weight
    tune_shift(thresholds, "shift", f1)
    return 100 * f1()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="of ATLOP or GADePo, with the small or base preset")
    parser.add_argument("dataset")
    parser.add_argument("--split", default="dev")
    arguments = parser.parse_args()
    documents = docie_bench.load(arguments.dataset, arguments.split)
    scorer = docie_bench.Scorer(arguments.dataset, arguments.split)
    rows = []
    for pairs, settings in {"kept": {}, "all": {"pair_recall": 1}}.items():
        model = docie_bench.Extractor.from_pretrained(arguments.run, settings=settings)
        model.calibration = None  # which was fitted for the tuned weight
        weights = 0.0, 1.0, model.thresholds["first_pass"]
        predictor = Predictor(model, documents, Counter())
        predictor.infer()
        count = sum(len(example.pairs) for own in predictor.examples for example in own)
        rows.append([pairs, count, *(best_f1(predictor, scorer, weight) for weight in weights)])
    headers = ["pairs", "count", "network", "first pass", f"both, with a weight of {weights[2]}"]
    print(tabulate(rows, headers, floatfmt=".2f"))


if __name__ == "__main__":
    main()
