import gzip
import json
import tracemalloc
from contextlib import suppress

import annotation_files as files
import pytest
from annotation_files import SAMPLE, Sample, located_facts, samples, save
from hypothesis import given, settings
from hypothesis import strategies as st

import docie_bench
from docie_bench import DocieError
from docie_bench.adapters import DATASETS
from docie_bench.adapters.formats.corpus import read_documents, read_predictions
from docie_bench.adapters.formats.detection import (
    PassedOver,
    format_of,
    prediction_field_of,
    stream_documents,
)

DEMO = DATASETS["demo"]


def predicted_documents(source, benchmark):
    if format := format_of(source):
        field = prediction_field_of(source, format)
        return read_predictions(source, format, benchmark, field=field)
    return None


def names(document):
    return [[mention.name for mention in entity.mentions] for entity in document.entities]


def facts(document):
    ends = [entity.name for entity in document.entities]
    return [(ends[r.head], r.label, ends[r.tail]) for r in document.relations]


@pytest.mark.parametrize("write", files.WRITERS)
@settings(max_examples=20)
@given(samples(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_every_format_gives_back_what_was_written(write, tmp_path, sample, encoding):
    path = save(write(sample), tmp_path, encoding)
    for (document,) in (read_documents(path), predicted_documents(path, DEMO)):
        assert (document.id, document.text) == (sample.id, sample.text)
        assert located_facts(document) == sample.located_facts()
    (read,) = stream_documents(path)
    assert (read.gives_entities, len(read.document.entities)) == (True, len(sample.entities))


@pytest.mark.parametrize("write", files.WRITERS)
def test_every_format_is_gold_for_a_benchmark(write, tmp_path):
    path = save(write(SAMPLE._replace(facts=[(0, 2, "Country"), (1, 2, "P571")])), tmp_path)
    predicted = [{"title": "7", "head": "Zolax", "relation": "P17", "tail": "Orvel"}]
    counts = docie_bench.score(predicted, "demo", gold=path).counts
    assert (counts["correct"], counts["gold"]) == (1, 2)


@pytest.mark.parametrize(
    ("write", "width", "unit"),
    [
        (files.brat, files.utf16, "UTF-16"),
        (files.label_studio, files.utf16, "UTF-16"),
        (files.doccano, files.utf16, "UTF-16"),
        (files.doccano, len, None),
        (files.bioc_xml, files.utf8, "UTF-8"),
        (files.pubtator, files.utf8, "UTF-8"),
    ],
)
def test_offsets_in_other_units_are_converted_and_noted(write, width, unit, tmp_path):
    corpus = read_documents(save(write(SAMPLE, width), tmp_path))
    assert located_facts(corpus[0]) == SAMPLE.located_facts()
    assert [unit in note for note in corpus.notes] == ([True] if unit else [])


@st.composite
def damaged(draw, value):
    """`value` with one part, at any depth, removed or replaced."""
    junk = st.sampled_from([None, -1, 99, 10**30, 0.5, True, "", "x", [], [[]], [1], {}, {"a": 1}])
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 7)) == 0:
        return draw(junk)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if draw(st.integers(0, 5)) == 0:
        del copy[key]
    else:
        copy[key] = draw(damaged(value[key]))
    return copy


def read_every_way(path):
    for read in stream_documents(path):
        assert isinstance(read, DocieError) or read.document.id is not None
    for reader in (read_documents, lambda path: predicted_documents(path, DEMO) or []):
        with suppress(DocieError):
            for document in reader(path):
                ends = {end for r in document.relations or () for end in (r.head, r.tail)}
                assert ends <= set(range(len(document.entities)))
                document.character_spans(m for e in document.entities for m in e.mentions)


@pytest.mark.parametrize("write", files.JSON_WRITERS)
@given(st.data())
def test_a_damaged_record_is_read_soundly_or_refused(write, tmp_path, data):
    read_every_way(
        save([data.draw(damaged(write(SAMPLE))), write(SAMPLE._replace(id="8"))], tmp_path)
    )


@pytest.mark.parametrize("write", [files.bioc_xml, files.pubtator, files.brat])
@given(st.data())
def test_a_damaged_text_is_read_soundly_or_refused(write, tmp_path, data):
    content = write(SAMPLE)
    text = content if isinstance(content, str) else content["7.ann"]
    start, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 12))
    text = text[:start] + data.draw(st.text("\t\n 9-;:<T", max_size=2)) + text[start + length :]
    read_every_way(save(text if isinstance(content, str) else content | {"7.ann": text}, tmp_path))


BRAT_TEXT = "Zolax harms liver and kidney cells.\nIt is sold as ZX by Orvel."
BRAT = (
    "T1\tDrug 0 6\tZolax\nT2\tCell 12 17;29 34\tliver cells\nT3\tDrug 36 38\tIt\n"
    "T4\tDrug 50 52\tZX\nT5\tFirm 56 61\tOrvel\nT6\tSale 42 46\tsold\n"
    "R1\tCoreference Anaphor:T3 Antecedent:T1\n*\tEquiv T1 T4\nN1\tReference T4 MESH:D1\tzolax\n"
    "R2\tharms Arg1:T3 Arg2:T2\nR3\tsells Arg2:T4 Arg1:T5\nR4\tharms Arg1:T1 Arg2:T9\n"
    "E1\tSale:T6 Seller:T5\nA1\tNegated E1\n#1\tAnnotatorNotes T1\tcheck\n"
)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_brat(line_end, tmp_path):
    content = {"a.txt": BRAT_TEXT, "a.ann": BRAT, "README.md": "Notes", "annotation.conf": "[a]"}
    corpus = read_documents(
        save({k: v.replace("\n", line_end) for k, v in content.items()}, tmp_path)
    )
    (document,) = corpus
    assert names(document) == [["Zolax", "It", "ZX"], ["liver cells"], ["Orvel"], ["sold"], []]
    assert document.entities[0].id == "MESH:D1"
    assert facts(document) == [
        ("Zolax", "harms", "liver cells"),
        ("Orvel", "sells", "Zolax"),
        ("Zolax", "harms", "T9"),
    ]
    for cause in ("discontinuous", "events", "attributes", "no mention", "without any annotation"):
        assert sum(cause in note and "(1)" in note for note in corpus.notes) == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0 6\tZolax", "1 6\tZolax", 'a.ann, line 1: the text at 1-6 is "olax "'),
        ("T3\tDrug 36 38\tIt", "T3 Drug 36 38 It", "a.ann, line 3: .* not a brat annotation"),
        ("T4\tDrug", "T1\tDrug", "line 4: .* repeats an earlier id"),
    ],
)
def test_faulty_brat(old, new, message, tmp_path):
    with pytest.raises(DocieError, match=message):
        read_documents(save({"a.txt": BRAT_TEXT, "a.ann": BRAT.replace(old, new)}, tmp_path))


@pytest.mark.parametrize(
    "lines",
    [
        "R1\tIn Object:T2 Subject:T1",
        "R1\tIn arg2:T2 arg1:T1",
        "R1\tIn Firm:T1 Place:T2\nA1-old\tNegated T1",
        "R1\tIn Arg1:E1 Arg2:T2\t\nE1\tOrg:T1 ",
        "R1\tIn Arg1:T3 Arg2:T2\nN1\tKB Annotation:T1 Referent:KB:9\nN2\tReference T3 KB:9\tZ",
    ],
)
def test_brat_relations_find_their_ends(lines, tmp_path):
    mentions = "T1\tOrg 0 5\tZolax\nT2\tLoc 9 13\tKesh\nT3\tOrg 15 17\tZX\n"
    path = save({"a.txt": "Zolax in Kesh. ZX", "a.ann": mentions + lines}, tmp_path)
    assert facts(read_documents(path)[0]) == [("Zolax", "In", "Kesh")]


@pytest.mark.parametrize(
    "layout",
    [
        "<passage><offset>0</offset><sentence>{}</sentence><sentence>{}</sentence></passage>",
        "<passage>{}</passage><passage>{}</passage>",
    ],
)
def test_bioc_ids_are_local_and_optional(layout, tmp_path):
    def part(start, head, tail):
        mention = '<annotation {}><location offset="{}" length="2"/><text>{}</text></annotation>'
        marks = [('id="1"', start, head), ('id="2"', start + 6, tail), ("", start + 3, "in")]
        return (
            f"<offset>{start}</offset><text>{head} in {tail}</text>"
            + "".join(mention.format(*mark) for mark in marks)
            + '<relation><infon key="type">In</infon><node refid="1"/><node refid="2"/></relation>'
        )

    parts = layout.format(part(0, "Aa", "Bb"), part(9, "Cc", "Dd"))
    path = save(f"<collection><document><id>1</id>{parts}</document></collection>", tmp_path)
    assert facts(read_documents(path)[0]) == [("Aa", "In", "Bb"), ("Cc", "In", "Dd")]


@pytest.mark.parametrize(
    "record",
    [
        {"data": "Zolax in Kesh", "label": [[0, 5, "Org"]]},
        {
            "text": "Zolax in Kesh",
            "annotations": [{"label": 7, "start_offset": 0, "end_offset": 5}],
        },
    ],
)
def test_earlier_doccano_exports_give_their_entities(record, tmp_path):
    unmarked = {name: [] if isinstance(value, list) else value for name, value in record.items()}
    reads = stream_documents(save([unmarked, record], tmp_path))
    assert [names(read.document) for read in reads] == [[], [["Zolax"]]]


@pytest.mark.parametrize("address", ["/data/upload/1/a.txt", "s3://notes/a.txt"])
def test_label_studio_does_not_take_an_address_for_the_text(address, tmp_path):
    (error,) = stream_documents(save([{"data": {"text": address}, "annotations": []}], tmp_path))
    assert "in place of its text" in str(error)


def test_a_model_is_given_no_entity_that_only_a_label_shows(tmp_path):
    (read,) = stream_documents(save({"a.txt": BRAT_TEXT, "a.ann": BRAT}, tmp_path))
    assert all(entity.mentions for entity in read.document.entities)


def test_label_studio_reads_one_annotation_of_each_finished_task(tmp_path):
    task, other = (
        files.label_studio(SAMPLE),
        files.label_studio(SAMPLE._replace(facts=[(0, 2, "x")])),
    )
    other["annotations"][0]["result"][0]["direction"] = "bi"
    (first,), (second,) = task["annotations"], other["annotations"]
    tasks = [
        task | {"id": 1, "annotations": [second | {"was_cancelled": True}, first]},
        task | {"id": 2, "annotations": [first, second | {"ground_truth": True}]},
        task | {"id": 3, "annotations": [], "predictions": [first]},
    ]
    corpus = read_documents(save(tasks, tmp_path))
    assert list(map(facts, corpus)) == [
        [("Zolax", "lowers", "IL-9β"), ("Orvel", "makes", "Zolax")],
        [("Orvel", "x", "Zolax"), ("Zolax", "x", "Orvel")],
    ]
    assert len(corpus.notes) == 3


def test_a_systems_output_is_scored_and_not_the_gold_beside_it():
    other = SAMPLE._replace(facts=[(1, 2, "x")])
    task = files.label_studio(SAMPLE) | {"predictions": files.label_studio(other)["annotations"]}
    record = files.dygie(SAMPLE) | {"predicted_relations": [[], [[3, 3, 8, 8, "x", 2.2, 0.9]]]}
    for output in (task, record):
        assert located_facts(predicted_documents([output], DEMO)[0]) == other.located_facts()
    assert predicted_documents([record], DEMO)[0].relations[0].confidence == 0.9


def test_dygie_clusters_are_entities(tmp_path):
    record = files.dygie(SAMPLE) | {"clusters": [[[2, 2], [8, 8]]]}
    (document,) = read_documents(save(record, tmp_path))
    assert names(document) == [["Zolax"], ["IL-9β"], ["Orvel", "rats"]]


def test_bioc_equals_pubtator(tmp_path):
    lines = "7|t|Zolax kills.\n7|a|It harms liver and skin\n7\t0\t5\tZolax\tChemical\tMESH:C1\n"
    lines += "7\t22\t36\tliver and skin\tDisease\tD1|D2\n7\tCID\tC1\tD2\n"
    expected = docie_bench.load("cdr", save(lines, tmp_path))

    def annotation(offset, text, **infons):
        return {
            "infons": infons,
            "text": text,
            "locations": [{"offset": offset, "length": len(text)}],
        }

    title = {"offset": 0, "text": "Zolax kills."}
    title["annotations"] = [annotation(0, "Zolax", type="Chemical", identifier="MESH:C1")]
    abstract = {"offset": 13, "sentences": [{"offset": 13, "text": "It harms liver and skin"}]}
    abstract["annotations"] = [
        annotation(22, "liver and skin", type="Disease", MESH="D1|D2"),
        annotation(22, "liver", type="Disease", MESH="D1", CompositeRole="IndividualMention"),
    ]
    relation = {
        "infons": {"type": "CID", "role1": "Chemical|MESH:C1", "role2": {"identifier": "D2"}}
    }
    document = {"id": "7", "passages": [title, abstract], "relations": [relation]}
    assert docie_bench.load("cdr", save({"PubTator3": [document]}, tmp_path)) == expected
    nodes = [{"refid": "D2", "role": "Disease"}, {"refid": "C1", "role": "Chemical"}]
    document["relations"] = [{"infons": {"type": "CID"}, "nodes": nodes}]
    assert docie_bench.load("cdr", save(document, tmp_path)) == expected
    assert facts(expected[0]) == [("Zolax", "CID", "liver and skin")]


@pytest.mark.parametrize("definition", ['"Zolax"', 'SYSTEM "secret.txt"'])
def test_xml_entities_are_never_expanded(definition, tmp_path):
    xml = files.bioc_xml(SAMPLE).replace('SYSTEM "BioC.dtd"', f"[<!ENTITY e {definition}>]")
    with pytest.raises(DocieError, match="declares XML entities"):
        read_documents(save(xml.replace("Zolax", "&e;"), tmp_path))


def test_pubtator_relation_lines_alone_are_predictions(tmp_path):
    lines = "7\tCID\tMESH:D1\tD2\t0.25\n8\tBind\t51\tD2\tNovel\n7\tCID\tD1\tD3\n"
    corpus = predicted_documents(save(lines, tmp_path), DEMO)
    assert corpus.by_concept
    assert list(map(facts, corpus)) == [
        [("D1", "CID", "D2"), ("D1", "CID", "D3")],
        [("51", "Bind", "D2")],
    ]
    assert [r.confidence for r in corpus[0].relations] == [0.25, None]
    assert (
        predicted_documents(save("title\thead\trelation\ttail\n7\tA1\tP17\tB2\n", tmp_path), DEMO)
        is None
    )


def pubtator_fact(head, tail):
    mentions = f"1\t0\t5\tZolax\tChemical\t{head}\n1\t13\t14\t7\tDisease\t{tail}\n"
    return f"1|t|Zolax causes 7\n{mentions}1\tCID\t{head}\t{tail}\n"


def kapipe_fact(head, tail):
    mentions = [{"span": [0, 0], "entity_id": head}, {"span": [2, 2], "entity_id": tail}]
    record = {"doc_key": "1", "sentences": ["Zolax causes 7"], "mentions": mentions}
    return json.dumps(record | {"relations": [{"arg1": 0, "relation": "CID", "arg2": 1}]})


@pytest.mark.parametrize(
    ("write", "dataset"), [(pubtator_fact, "cdr"), (pubtator_fact, ""), (kapipe_fact, "cdr")]
)
@pytest.mark.parametrize(
    ("gold", "predicted", "correct"),
    [
        (("MESH:D1", "MESH:D2"), ("D1", "D2"), 1),
        (("MESH:D1", "MESH:D2"), ("D1", "D3"), 0),
        (("7", "D2"), ("7", "D2"), 1),
    ],
)
def test_concept_ids_decide_and_not_spans(write, dataset, gold, predicted, correct, tmp_path):
    (tmp_path / "gold").write_text(pubtator_fact(*gold))
    path, gold = save(write(*predicted), tmp_path), tmp_path / "gold"
    result = docie_bench.score(path, dataset or gold, gold=gold)
    assert result.counts["correct"] == correct


def test_ids_of_another_vocabulary_are_wrong_on_a_benchmark_of_concepts(tmp_path):
    (tmp_path / "gold").write_text(pubtator_fact("D1", "D2"))
    path = save(pubtator_fact("C8", "C9"), tmp_path)
    assert docie_bench.score(path, "cdr", gold=tmp_path / "gold").counts["correct"] == 0


def test_pubtator_mentions_without_ids_are_grouped_for_a_model(tmp_path):
    lines = "7|t|Zolax or ZOLAX\n7\t0\t5\tZolax\tChemical\n7\t9\t14\tZOLAX\tChemical\t-\n"
    (read,) = stream_documents(save(lines, tmp_path))
    assert (names(read.document), len(read.occurrences)) == ([["Zolax", "ZOLAX"]], 2)


@pytest.mark.parametrize("spelling", ["IL-9b", "IL-9beta"])
def test_a_transliterated_mention_keeps_its_offsets(spelling, tmp_path):
    corpus = read_documents(
        save(files.pubtator(SAMPLE).replace("\tIL-9β", f"\t{spelling}"), tmp_path)
    )
    assert located_facts(corpus[0]) == SAMPLE.located_facts()
    assert "transliteration" in corpus.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "<html><body>Zolax harms rats.</body></html>",
        "<TEI>\n<p>Zolax</p></TEI>",
        "{\\rtf1 Zolax}",
        "%PDF-1.4 Zolax",
        "id,text\n1,Zolax harms rats\n2,Orvel\n",
        'id;text\n1;"Zolax, then; more"\n',
        "| a | b |\n|---|---|\n| 1 | 2 |\n",
        "7\tZolax harms rats .\t1:CID:2\tL2R\t0-1\n",
        "Zolax B-DRUG\nharms O\nrats B-ANIMAL\n",
        '{"token": ["a"], "subj_start": 0}\n' * 30,
        '{"text": "a", "spans": [], "relations": [{"arc": [0, 1], "label": "x"}]}\n' * 30,
        '[["a", "b", "P17"]]',
    ],
)
def test_an_unknown_format_gets_one_message_that_lists_the_known(content, tmp_path):
    (error,) = stream_documents(save(content, tmp_path))
    assert "no format" in str(error) and "brat" in str(error)
    with pytest.raises(DocieError, match="Label Studio") as refusal:
        docie_bench.load("demo", tmp_path / "data")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    "content",
    [
        "Zolax, a drug, harms rats.\nOrvel, a firm, sells it.\n",
        "It cost 1,200 pounds.\nIt earned 3,400.\n",
        "\tZolax harms rats.\n\tOrvel sells it.\n",
        "[1] Zolax harms rats.",
        "<5 mg of Zolax harms rats.",
        "# Zolax\n\nIt harms rats.\n\nSee this:\n\n| a | b |\n|---|---|\n",
        "",
    ],
)
def test_prose_is_not_taken_for_something_else(content, tmp_path):
    (read,) = stream_documents(save(content, tmp_path))
    assert (read.document.text, read.gives_entities) == (content, False)


def test_a_folder_is_read_to_its_depths_and_past_its_faults(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / ".git").mkdir()
    (tmp_path / "a.md").write_text("One")
    (tmp_path / "b.png").write_bytes(b"\x89PNG\0\0")
    (tmp_path / "c.txt").write_bytes(b"caf\xe9 noir")
    (tmp_path / "d.jsonl").write_text('{"text": "a"\n{"text": "b", "id": "d2"}\n')
    (tmp_path / "sub/e.txt.gz").write_bytes(gzip.compress(b"Two"))
    found = [
        type(r) if isinstance(r, DocieError) else r.document.id for r in stream_documents(tmp_path)
    ]
    assert (found[:2], found[4:]) == (["a.md", PassedOver], ["d2", "sub/e.txt.gz", PassedOver])
    assert PassedOver not in found[2:4]


def test_reading_takes_no_more_memory_for_more_documents(tmp_path):
    peaks = []
    for copies in (8, 32):
        path = save(json.loads(DEMO.splits["train"].read_text()) * copies, tmp_path)
        tracemalloc.start()
        assert sum(1 for _ in stream_documents(path)) == 48 * copies
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_doccano_spans_that_cut_words_are_noted(tmp_path):
    record = files.doccano(SAMPLE) | {"text": f"So {SAMPLE.text}"}
    assert any("inside a word" in note for note in read_documents(save(record, tmp_path)).notes)


def corpus_file(path, size=20):
    samples = (
        Sample(f"d{n}", [f"N{n}", "and", "Orvel"], [0, 2], [(0, 1, "sues")]) for n in range(size)
    )
    path.write_text(json.dumps([files.label_studio(sample) for sample in samples]))
    return path


def ids(dataset, split):
    return [document.id for document in docie_bench.load(dataset, split)]


def test_one_file_is_split_by_document_and_by_seed(tmp_path, cli):
    path = corpus_file(tmp_path / "export.json")
    train, dev, test = (ids(path, split) for split in ("train", "dev", "test"))
    assert sorted(train + dev + test) == sorted(ids(path, "all"))
    sizes = f"{len(train)} train, {len(dev)} dev, {len(test)} test"
    assert f"with seed 0: {sizes}" in cli("list", path).stderr
    path.write_text(json.dumps(json.loads(path.read_text())[::-1]))
    assert ids(path, "test") == test
    (tmp_path / "export.json.toml").write_text("seed = 1\ntest_percent = 25")
    assert len(ids(path, "test")) > len(test)
    seeded = ids(path, "test")
    (tmp_path / "export.json.toml").write_text("test_percent = 25")
    assert set(seeded) != set(ids(path, "test")) > set(test)


def test_copies_of_a_text_stay_in_one_split(tmp_path):
    tasks = json.loads(corpus_file(tmp_path / "f", 5).read_text())
    path = save(tasks + [task | {"id": f"{task['id']}copy"} for task in tasks], tmp_path)
    first, second = ids(path, "test")
    assert second == f"{first}copy"


def test_own_relations_can_be_without_direction(tmp_path):
    corpus_file(tmp_path / "test.json", 1)
    reversed_fact = [{"title": "d0", "head": "Orvel", "relation": "sues", "tail": "N0"}]
    before = docie_bench.score(reversed_fact, tmp_path)
    (tmp_path / "dataset.toml").write_text("directed = false")
    after = docie_bench.score(reversed_fact, tmp_path)
    assert (before.scores["f1"], after.scores["f1"]) == (0, 1)
    assert before.signature != after.signature


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("direted = false", "unknown field"),
        ("seed = 1", "Remove seed"),
        ("descriptions.x = 'a'", "no label"),
    ],
)
def test_a_setting_is_honoured_or_refused(setting, message, tmp_path):
    corpus_file(tmp_path / "test.json", 1)
    (tmp_path / "dataset.toml").write_text(setting)
    with pytest.raises(DocieError, match=message):
        ids(tmp_path, "test")


def test_splits_can_be_joined():
    train = ids("demo", "train")
    assert ids("demo", "train[:20]+train[40:] + dev") == train[:20] + train[40:] + ids(
        "demo", "dev"
    )
    with pytest.raises(DocieError, match="overlap"):
        ids("demo", "train[:20]+train[19:]")


@pytest.mark.parametrize("write", [files.brat, files.label_studio])
def test_one_export_trains_a_model(write, encoders, cli, tmp_path):
    from tiny_models import SMALL_HEAD

    written = [write(SAMPLE._replace(id=f"d{n}", words=[*SAMPLE.words, f"N{n}"])) for n in range(5)]
    if write is files.brat:
        written = {name: text for pair in written for name, text in pair.items()}
    path, run = save(written, tmp_path), tmp_path / "run"
    settings = {"encoder": encoders["bert"], "epochs": 1, **SMALL_HEAD}
    result = docie_bench.run("atlop", path, preset="small", settings=settings, output=run)
    assert result.counts["gold"] == len(SAMPLE.facts)
    assert any("3 train, 1 dev, 1 test" in note for note in result.notes)
    assert cli.json("score", run, "--dataset", path)["signature"] == result.signature
