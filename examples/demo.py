"""Train GADePo on the demo dataset, score it, and show what it finds in documents it never saw."""

import tempfile

from tabulate import tabulate

import docie_bench

with tempfile.TemporaryDirectory() as folder:
    print("Training GADePo on 48 short documents. This takes under a minute on two cores.")
    result = docie_bench.run(
        "gadepo", "demo", preset="small", settings={"epochs": 8}, output=folder
    )
    model = docie_bench.Extractor.from_pretrained(folder)

scores = [[name, 100 * result.scores[name]] for name in ("precision", "recall", "f1", "ign_f1")]
print(f"\n{tabulate(scores, ['20 test documents', '%'], floatfmt='.2f')}")

for document in model.predict(docie_bench.load("demo", "test[:2]")):
    print(f"\n{document.text}")
    for fact in document.relations:
        head, tail = document.entities[fact.head], document.entities[fact.tail]
        print(f"  {head.name} | {model.schema.labels[fact.label]} | {tail.name}")
