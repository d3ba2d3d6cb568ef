"""A list of [head name, tail name, relation]: training facts without their documents."""

import re
from pathlib import Path

from docie_bench.documents import Fact
from docie_bench.files.records import read_records
from docie_bench.files.streaming import open_text

_STARTS_WITH_FACT = re.compile(r'\s*(\[\s*)?\[\s*["\]]')


def holds_facts(path: Path) -> bool:
    with open_text(path) as file:
        return _STARTS_WITH_FACT.match(file.read(2**16)) is not None


def read_facts(path: Path) -> set[Fact]:
    return set(
        read_records(path, tuple[str, str, str], "A fact is [head name, tail name, relation].")
    )
