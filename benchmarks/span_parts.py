"""What each part of a trained `spans` is worth on its dev split, when it is switched off."""

import argparse
from collections import Counter
from unittest.mock import patch

from tabulate import tabulate

import docie_bench
from docie_bench.zoo.harness import Predictor
from docie_bench.zoo.parts.kernels import gather_rows
from docie_bench.zoo.parts.lexicon import Lexicon
from docie_bench.zoo.spans import decoding


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    run = parser.parse_args().run
    result, model = docie_bench.Result.load(run), docie_bench.Extractor.from_pretrained(run)
    scorer = docie_bench.Scorer(result.dataset, result.run.splits["dev"].name)
    predictor = Predictor(model, scorer.split.documents, Counter())
    candidate_probs = decoding.candidate_probs

    def tuned_score(outputs):
        def score():
            return 100 * scorer(predictor.decode(Counter())).scores["f1"]

        predictor.outputs = outputs
        model.calibrate(score)
        return score()

    def with_span_scores(spans, candidates, string_of):
        logits = gather_rows(spans.logits.flatten(1, 2), candidates.spans)
        plain = candidate_probs(spans, candidates._replace(logits=logits), string_of)
        return list(zip(candidate_probs(spans, candidates, string_of), plain, strict=True))

    with patch.object(decoding, "candidate_probs", with_span_scores):
        predictor.infer()
    both = predictor.outputs
    whole, by_span = ([[pair[side] for pair in pairs] for pairs in both] for side in (0, 1))
    unjoined = [[c._replace(same_entity=0 * c.same_entity) for c in found] for found in whole]
    rows = {
        "the whole model": tuned_score(whole),
        "each string by its best span, with no candidate step": tuned_score(by_span),
        "no coreference probability": tuned_score(unjoined),
    }
    model.lexicon = Lexicon(model.lexicon.keys, model.lexicon.counts.copy())
    model.lexicon.counts[:, 1:] = 0
    predictor.infer()
    rows["no mention or filler in the lexicon"] = tuned_score(predictor.outputs)
    print(tabulate(rows.items(), ["", "Dev F1"], floatfmt=".2f"))


if __name__ == "__main__":
    main()
