"""Write the demo dataset: model-written sentence patterns, filled with invented names.

No name occurs in two documents, so a model can only learn from the sentences around the names.
"""

import json
import sys
from itertools import product
from pathlib import Path
from random import Random

SIZES = {"train": 48, "dev": 12, "test": 20}
TYPES = {"firm": "ORG", "parent": "ORG", "rival": "ORG", "product": "MISC", "year": "TIME"}
SHAPES = {
    "firm": ["{} Works", "{} Instruments", "{} Motors", "{} Labs"],
    "parent": ["{} Group", "{} Holdings", "{} Industries"],
    "rival": ["{} Works", "{} Industries", "{} Labs"],
    "product": ["{} One", "{} 300", "{} Mini"],
    "town": ["{}", "Port {}", "{} Falls"],
    "country": ["{}ia", "{}land"],
    "water": ["Lake {}", "{} River", "{} Bay"],
}
STARTS = [
    "Al",
    "Bren",
    "Cor",
    "Dun",
    "El",
    "Fen",
    "Gal",
    "Hol",
    "Isk",
    "Jor",
    "Kel",
    "Lum",
    "Mor",
    "Nev",
    "Os",
    "Pel",
    "Quar",
    "Ros",
    "Sel",
    "Tor",
    "Ul",
    "Vel",
    "Wen",
    "Yar",
    "Zen",
]
ENDS = [
    "bar",
    "dale",
    "den",
    "dor",
    "fell",
    "gard",
    "ham",
    "holm",
    "kirk",
    "low",
    "mark",
    "mere",
    "mont",
    "nor",
    "port",
    "rath",
    "rick",
    "stad",
    "thorn",
    "ton",
    "vale",
    "var",
    "vik",
    "wick",
    "worth",
]

HEADQUARTERS, FOUNDED = ("firm", "P159", "town"), ("firm", "P571", "year")
OWNED, MADE = ("firm", "P749", "parent"), ("product", "P176", "firm")
LIES_IN, SHORE = ("town", "P17", "country"), ("town", "P206", "water")
FIRM_COUNTRY = ("firm", "P17", "country")  # follows from two sentences

OPENINGS = [
    ("<firm> is a company based in <town> .", [HEADQUARTERS]),
    ("<firm> , founded in <year> , has its head office in <town> .", [HEADQUARTERS, FOUNDED]),
    ("<town> is home to <firm> , a maker of machines .", [HEADQUARTERS]),
    ("Set up in <year> , <firm> is run from <town> .", [HEADQUARTERS, FOUNDED]),
]
TOPICS = [
    [
        ("<town> is a town in <country> .", [LIES_IN]),
        ("The town lies in the north of <country> .", [LIES_IN]),
        ("<country> counts <town> among its oldest towns .", [LIES_IN]),
    ],
    [
        ("<town> stands on the shore of <water> .", [SHORE]),
        ("The waters of <water> reach the edge of the town .", [SHORE]),
    ],
    [
        ("The company is owned by <parent> .", [OWNED]),
        ("<parent> bought <firm> after a long dispute .", [OWNED]),
        ("<firm> is a subsidiary of <parent> .", [OWNED]),
    ],
    [
        ("Its best known product is the <product> .", [MADE]),
        ("The <product> is built by <firm> .", [MADE]),
    ],
    [
        ("Its main rival is <rival> .", []),
        ("<rival> once took the company to court .", []),
    ],
]


def write_document(random: Random, stems: list[str]) -> dict:
    names = {slot: random.choice(shapes).format(stems.pop()) for slot, shapes in SHAPES.items()}
    names["year"] = str(random.randrange(1880, 2020))
    topics = random.sample(TOPICS, random.randint(3, 4))
    patterns = [random.choice(OPENINGS), *map(random.choice, topics)]
    sentences, mentions, facts = [], {}, {}
    for number, (pattern, stated) in enumerate(patterns):
        tokens = []
        for word in pattern.split():
            slot = word.strip("<>")
            if slot == word:
                tokens.append(word)
                continue
            span = [len(tokens), len(tokens) + len(names[slot].split())]
            tokens += names[slot].split()
            kind = TYPES.get(slot, "LOC")
            mention = {"name": names[slot], "sent_id": number, "pos": span, "type": kind}
            mentions.setdefault(slot, []).append(mention)
        sentences.append(tokens)
        facts.update({fact: [number] for fact in stated})
    if LIES_IN in facts:
        facts[FIRM_COUNTRY] = [0, *facts[LIES_IN]]
    slots = list(mentions)
    labels = [
        {"h": slots.index(head), "t": slots.index(tail), "r": relation, "evidence": evidence}
        for (head, relation, tail), evidence in facts.items()
    ]
    entities = list(mentions.values())
    return {"title": names["firm"], "sents": sentences, "vertexSet": entities, "labels": labels}


def main(folder: Path) -> None:
    random = Random(0)
    stems = ["".join(parts) for parts in product(STARTS, ENDS)]
    random.shuffle(stems)
    for split, size in SIZES.items():
        lines = ",\n".join(json.dumps(write_document(random, stems)) for _ in range(size))
        (folder / f"{split}.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
