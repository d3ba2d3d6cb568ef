"""Options that several commands share."""

from collections.abc import Sequence
from typing import Any

import click

from docie_bench.cli import together
from docie_bench.errors import DocieError, quote
from docie_bench.metrics.bootstrap import RESAMPLES

dataset = click.option(
    "--dataset",
    required=True,
    metavar="NAME",
    help="A name from `docie-bench list`, or a labelled file or folder of your own.",
)
data_dir = click.option(
    "--data-dir",
    metavar="DIR",
    help="A folder with a subfolder for each dataset. Missing files are downloaded to "
    "the cache. [default: $DOCIE_BENCH_DATA]",
)
metric = click.option(
    "--metric", metavar="NAME", help="The metric to use. [default: the dataset's first]"
)
field = click.option(
    "--field", metavar="NAME", help="The field with the predictions, if the file has several."
)
ner = click.option(
    "--ner",
    metavar="MODEL",
    help="Finds the entities for a model that needs them: a run of spans, or a "
    "token-classification model. [default: dslim/bert-base-NER]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
cover_seeds = click.option(
    "--cover-seeds/--fixed-seeds",
    default=None,
    help="Whether the significance test includes the variance between seeds. "
    "[default: it does if both systems have several seeds]",
)
resamples = click.option(
    "--resamples",
    default=RESAMPLES,
    show_default=True,
    help="The number of bootstrap resamples for confidence intervals.",
)
new_file = click.option(
    "--output", required=True, metavar="FILE", help="The file to write. It must not exist yet."
)

scoring = together(
    click.option(
        "--split",
        metavar="SPLIT",
        help="The split to score, such as dev, or 'dev[:50]' for its first 50 documents. "
        "[default: test]",
    ),
    click.option(
        "--gold", metavar="FILE", help="A labelled file to score against, instead of a split."
    ),
    click.option(
        "--train",
        metavar="SPLIT",
        help="The training data, whose facts Ign F1 leaves out: a split or a file. "
        "[default: train, or a run's own; none with --gold]",
    ),
    click.option(
        "--train-distant",
        metavar="SPLIT",
        help="The distantly supervised data, for a second Ign F1.",
    ),
    metric,
    field,
    click.option(
        "--aliases",
        metavar="FILE",
        help="A JSON file or table that maps your system's label names to the dataset's.",
    ),
    click.option("--threshold", type=float, help="Leave out facts whose confidence is below this."),
    click.option(
        "--tune-on",
        metavar="FILE",
        help="Tune the threshold on these dev predictions, or on a run's.",
    ),
    click.option(
        "--tune-split",
        metavar="SPLIT",
        help="The split that the --tune-on file predicts. [default: dev]",
    ),
    data_dir,
)
scorer = together(dataset, scoring)
systems = together(
    click.option(
        "--dataset",
        metavar="NAME",
        help="A name from `docie-bench list`, or a labelled file or folder of your own. "
        "[default: for a run folder, the run's dataset]",
    ),
    scoring,
)

hardware = together(
    click.option(
        "--device",
        default="auto",
        metavar="auto|cpu|cuda",
        help="Where to compute. [default: auto, which uses a GPU if there is one]",
    ),
    click.option(
        "--precision",
        default="auto",
        metavar="auto|fp32|bf16|fp16|int8",
        help="int8 cannot train. [default: auto, which depends on the hardware]",
    ),
)


def parse_settings(changes: Sequence[str], **shortcuts: Any) -> dict[str, Any]:
    settings = {key: value for key, value in shortcuts.items() if value is not None}
    for change in changes:
        key, equals, value = (part.strip() for part in change.partition("="))
        if not equals:
            raise DocieError(f"--set {quote(change)} has no value. Write it as KEY=VALUE.")
        if key in settings:
            raise DocieError(f"The setting {quote(key)} is given twice. Give it once.")
        settings[key] = value
    return settings


saved_model = together(
    click.argument("model"),
    click.option("--revision", help="A branch, tag or commit of a Hub model."),
    click.option(
        "--set",
        "changes",
        multiple=True,
        metavar="KEY=VALUE",
        help="Change a decoding setting, as in window=256.",
    ),
    hardware,
)
