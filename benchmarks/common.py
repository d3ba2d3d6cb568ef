"""What the benchmarks share. Run them on an idle machine: each compares two things in one run."""

import os
import statistics
import time
from collections import Counter
from random import Random

import docie_bench
from docie_bench import Document, Entity, Mention, Relation


def take_turns(contenders, rounds):
    """Median seconds of each callable. They alternate, so a change in load hits all alike."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(own) for name, own in seconds.items()}


def synthetic_document(number, words, entities):
    """The demo's words, with two mentions of each entity and a fact for each."""
    random = Random(number)
    vocabulary = [t for d in docie_bench.load("demo", "dev") for t in d.tokens if t.islower()]
    tokens = tuple(random.choices(vocabulary, k=words))
    places = random.sample(range(words), 2 * entities)
    found = tuple(
        Entity(tuple(Mention(tokens[p], (p, p + 1)) for p in places[2 * e : 2 * e + 2]))
        for e in range(entities)
    )
    facts = tuple(Relation(e, (e + 1) % entities, "P17") for e in range(entities))
    return Document(str(number), (tokens,), found, facts)


def redocred_documents(count):
    """Re-DocRED dev if a data folder is set, or else synthetic documents of its sizes."""
    if os.environ.get("DOCIE_BENCH_DATA"):
        return "Re-DocRED dev", docie_bench.load("redocred", f"dev[:{count}]")
    random = Random(0)
    sizes = [(random.randint(130, 330), random.randint(10, 29)) for _ in range(count)]
    return "synthetic", [synthetic_document(number, *size) for number, size in enumerate(sizes)]


def examples_of(extractor, documents):
    return [example for document in documents for example in extractor.encode(document, Counter())]


def in_batches(items, size):
    return [items[first : first + size] for first in range(0, len(items), size)]
