"""Notes: what a user should know about a score. This module holds the wording of all of them.

A note reads as its sentence, so results show and store it as text. Code that has to tell notes
apart asks for their kind, and never matches their words.
"""

import re
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any


class Note(str):
    """A sentence that knows its kind and the values in it. A stored note keeps only its kind."""

    kind: str = ""
    values: Mapping[str, Any] = {}


class Kind(Enum):
    """A kind of note. Its value is the wording, with a field for each value."""

    def __call__(self, **values: Any) -> Note:
        note = Note(self.value.format(**values))
        note.kind, note.values = self.qualified_name, values
        return note

    @property
    def qualified_name(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def matches(self, note: str) -> bool:
        return kind_name(note) == self.qualified_name

    @classmethod
    def includes(cls, note: str) -> bool:
        """Whether the note is of any kind in this group."""
        return kind_name(note).partition(".")[0] == cls.__name__


def kind_name(note: str) -> str:
    """Empty for plain text, such as a plug-in's note."""
    return note.kind if isinstance(note, Note) else ""


def stored_notes(sentences: Sequence[str], kinds: Sequence[str]) -> list[str]:
    """The notes of a result file, each with the kind that was stored for it, if any."""
    notes = list(map(Note, sentences))
    for note, kind in zip(notes, kinds, strict=False):
        note.kind = kind
    return list(notes)


class DataNote(Kind):
    """What a reader repaired, guessed or left out."""

    UNKNOWN_FILES = "{source} has files in no known format ({count:,}). They are left out."
    UNANNOTATED = (
        "{source} has texts without any annotation ({count:,}). They are left out. If they were "
        "checked and hold no fact, set keep_unannotated = true in the dataset's settings."
    )
    UNSUBMITTED = (
        "{source} has tasks that were skipped or never submitted ({count:,}). They are left out. "
        "To use one, submit it in Label Studio, even if it holds no fact, and export again."
    )
    UNANNOTATED_KEPT = "{source} has texts without any annotation ({count:,}). They hold no fact."
    UNANNOTATED_PREDICTIONS = (
        "{source} has texts without any annotation that the gold lacks ({count:,}). "
        "They are left out."
    )
    NEGATIVE_LABEL = (
        "{source} has entity pairs labelled {detail} ({count:,}). They count as unrelated. If that "
        "label is a real relation, set no_relation = [] in the dataset's settings."
    )
    NULL_LINK = (
        "{source} links mentions to {detail} ({count:,}). That means 'not linked', so it does not "
        "make them one entity."
    )
    NO_CONCEPT = "{source} has mentions that link to no concept ({count:,}). They are left out."
    GROUPED_BY_TEXT = (
        "{source} has mentions without a concept id ({count:,}). Those with the same type and "
        "text are one entity."
    )
    NO_POSITION = (
        "{source} has entities without a position ({count:,}). They can only be matched by name."
    )
    END_WITHOUT_MENTION = (
        "{source} has relations whose head or tail has no mention ({count:,}). They stay gold "
        "facts, which a model cannot find. Add the mention, or remove the relation."
    )
    DISCONTINUOUS = (
        "{source} has discontinuous mentions ({count:,}). Each spans from its first part to its "
        "last."
    )
    OFFSETS_CONVERTED = (
        "{source} has texts whose offsets count {detail} ({count:,}). They were converted."
    )
    OFFSETS_GUESSED = (
        "{source} has texts whose offsets fit several units equally well ({count:,}). The guess is "
        '{detail}, which may misplace mentions. State the unit in dataset.toml: offsets = "utf-16" '
        'for spans marked in a browser, or offsets = "characters" for imported ones.'
    )
    OFFSETS_SETTING_UNUSED = (
        "{source} has records in the plain format ({count:,}), whose offsets always count "
        "characters. The setting `offsets` does not apply to them."
    )
    MISPLACED = (
        "{source} has mentions whose text is not at their offsets ({count:,}). They can only be "
        "matched by name."
    )
    TRANSLITERATED = (
        "{source} has mentions that differ from the text by transliteration ({count:,}). They "
        "keep their offsets."
    )
    INSIDE_WORD = (
        "{source} has mentions that begin or end inside a word ({count:,}). They are kept. If "
        "there are many, check whether the text was changed after it was annotated."
    )
    NOT_READ = "{source} has {detail} ({count:,}). They are not read."
    EVENTS_NOT_READ = (
        "{source} has events ({count:,}). They are not read, as it is read for its relations. For "
        'the events instead, set task = "events" in the dataset\'s settings.'
    )
    FIELD_NOT_READ = "{source} has records with the field {detail} ({count:,}). It is not read."
    ENTITY_FIELD_NOT_READ = (
        "{source} has records with the field {detail} ({count:,}). It is not read. If it holds "
        'entities, give them as "entities": [{{"start": 0, "end": 4, "type": "ORG"}}].'
    )
    SEVERAL_ANNOTATIONS = (
        "{source} has tasks with several annotations ({count:,}). The one marked as ground truth "
        "is read, or else the first."
    )
    UNLABELLED_RELATION = (
        '{source} has relations without a label ({count:,}). They get the label "related".'
    )
    TWO_WAY_RELATION = (
        "{source} has relations in both directions ({count:,}). Each is read as two facts."
    )
    NOT_ACCEPTED = "{source} has rejected or ignored tasks ({count:,}). They are left out."
    REPEATED_TASK = (
        "{source} has further tasks for the same text ({count:,}). The last accepted one is read. "
        "To settle differences between annotators, merge them with Prodigy's review recipe."
    )
    UNNAMED_TRIPLES = (
        "{source} has texts whose triples are lists ({count:,}). They are read as "
        "[head, relation, tail]."
    )
    NAMES_PLACED = (
        "{source} has texts whose entities are names without offsets ({count:,}). Each name is "
        "placed wherever its text has it, so no other name or pronoun is a mention."
    )

    TYPE_NOT_STATED = (
        "{source} has entities of the type {detail} ({count:,}), which its schema lacks. They are "
        "kept. Correct their type in {documents}, or add it to the schema."
    )
    TYPES_NOT_ALLOWED = (
        "{source} has the label {detail} ({count:,}), which its schema does not allow. These stay "
        "gold facts, which a model may be unable to predict. Correct them in {documents}, or "
        "change the schema."
    )

    # On a whole file or folder.
    SYMMETRIC = (
        "The relation {label} has no direction while others have one, so each of its facts is "
        "stated, predicted and counted in both directions."
    )
    MODEL_LABELLED = (
        "{count:,} of the {total:,} gold documents were labelled by {models}, and no person has "
        "reviewed them. On these, the score measures agreement with that model, not accuracy."
    )
    REPAIRED = (
        "{source} is read with repair = true: {repeats:,} repeats of a labelled string were "
        "labelled, and {unlinked:,} entities were merged with another of the same name."
    )
    ALTERED = (
        "{source} is not byte for byte the official file. If its content was changed, these "
        "scores are not comparable with published ones."
    )
    UNKNOWN_SPLIT_FILES = (
        "These are named like a split, but are in no known format and are left out: {names}."
    )
    OUTSIDE_SPLITS = (
        "{source} is read as a folder of splits, so its other labelled files are left out "
        "({count:,}): {names}. To read them all as one corpus, rename {split}."
    )
    NOT_A_SPLIT = (
        "{source} is read as one corpus, which includes {names}. To make a file a split, name it "
        "train, dev or test."
    )
    SPLIT = "{source} was split by document, with seed {seed}: {sizes}."
    TOO_SMALL_TO_SPLIT = "{source} has too few texts to split, so all are its test split."
    LEGACY = (
        "{source} is read and split as in docie-bench 0.2, so that stored runs keep their "
        "documents. Unannotated texts, no_relation labels and NIL links therefore count as gold."
    )


class AuditNote(Kind):
    """What `list` finds wrong with a user's labels."""

    UNREVIEWED = (
        "{count:,} of the {total:,} documents were labelled by {models}, and no person has "
        "reviewed them. Correct them before you trust a score against them: `export --format` "
        "writes them for an annotation tool."
    )
    REPEATS = (
        "Labelled strings occur again in their documents without a label ({count:,}): "
        "{examples}. A model that finds entities learns to miss these. Label them, or set "
        "repair = true in the dataset's settings."
    )
    UNLINKED = (
        "Entities of one document have the same name and type, but nobody linked them "
        "({count:,}): {examples}. A fact of one is then taught as false of the other. Link them, "
        "or set repair = true in the dataset's settings."
    )
    RARE_LABELS = (
        "These labels have fewer than {limit} training examples, which is seldom enough to learn "
        "from: {labels}. Label more, or merge them with others."
    )
    NO_NEGATIVE_PAIRS = (
        "Every pair of entities in the training documents is related, so a model learns to relate "
        "any pair. Label the entities that are in no relation too."
    )
    NO_NEGATIVE_TEXTS = (
        "Every training document has a fact. If some of your new texts have none, add such texts, "
        "or a model will expect a fact in each."
    )


Occurrence = tuple[DataNote, str]
"""One thing that a reader met: the kind of note, and the detail that its wording needs."""


def counted_notes(source: str, counts: Mapping[Occurrence, int]) -> list[Note]:
    """One note for each kind and detail. `source` names the file or folder."""
    return [kind(source=source, detail=detail, count=n) for (kind, detail), n in counts.items()]


_BETTER = "of {total:,} predictions would be right, not {correct:,}."


class PredictionNote(Kind):
    """On how a file was read. These say nothing of which predictions are right."""

    PARTIAL_COVERAGE = (
        "The predictions cover {covered:,} of {total:,} documents. "
        "Whatever the others hold counts as missed."
    )
    MISSING_EVENTS = (
        "The predictions say nothing of {count:,} of {total:,} events. "
        "Their arguments count as missed."
    )
    PARTIAL_FILE = (
        "{file} covers {covered:,} of {total:,} documents. "
        "Whatever the others hold counts as missed."
    )
    FIELD_CHOSEN = (
        "The predictions were read from the field {field}, not {others}. --field chooses another."
    )
    OTHER_FIELDS = (
        "These fields were not read: {examples}. If one has the predictions, name it with --field."
    )
    UNREAD_FIELDS = (
        "These fields were not read as predictions: {examples}. "
        "If one is a role under another name, map it with --aliases."
    )
    NO_RELATION = '{count:,} entity pairs have no label, or one such as "no_relation": no facts.'
    UNANNOTATED = "The predictions for {count:,} texts are left out: nobody annotated those."
    LABEL_LAST = "The triples were read as [head, tail, relation]."
    UNREAD_EVIDENCE = (
        "The evidence is not scored: that needs facts by index, as `run` and `evaluate` write them."
    )
    MALFORMED_ITEMS = (
        "{count:,} items of the replies fit neither the task's form nor its labels, "
        "and were left out: {examples}."
    )
    SHORT_TUPLES = (
        "{count:,} templates have fewer than {arity} filled slots, and so give no relation."
    )
    NO_THRESHOLD = (
        "The predictions have a score or confidence, but no threshold was applied, so all of "
        "them count. See --threshold and --tune-on."
    )
    IDLE_THRESHOLD = (
        "The threshold {threshold:g} leaves nothing out: the lowest confidence is {lowest:g}. "
        "It cannot add facts that the system did not write (see run --candidates)."
    )
    THRESHOLD = "The threshold on confidences is {threshold:g}."
    TUNED_THRESHOLD = "The threshold on confidences is {threshold:g}, which was chosen on {split}."
    PARTIAL_TUNING = (
        "The predictions to tune on cover {covered:,} of the {total:,} documents of {split}, "
        "and the others count as missed (see --tune-split)."
    )
    SHARED_TUNING = "{count:,} documents are in both splits, and were not tuned on."


class ScoreNote(Kind):
    """On how the predictions compare with the gold, of which these give something away."""

    PERFECT = (
        "The score is {score}, as high as the gold's own. Is this file the gold? If it holds the "
        "gold beside the predictions, name the predictions with --field."
    )
    SWAPPED = "Head and tail seem swapped: reversed, at least {better:,} " + _BETTER
    UNDIRECTED = (
        "Many predictions are gold facts reversed: with direction ignored, {better:,} "
        + _BETTER
        + " If the relations of your own data have no direction, say so in its dataset.toml."
    )
    ONE_BASED = (
        "The entity indices seem to count from 1: with 1 taken off, at least {better:,} "
        + _BETTER
        + " Count from 0."
    )
    UNKNOWN_RELATIONS = (
        "{count:,} of {total:,} predictions have a relation outside the dataset's inventory and "
        "count as wrong: {examples}. Write a relation as in {spelling}, or map it with --aliases."
    )
    UNKNOWN_NAMES = (
        "{count:,} of {total:,} predictions name no entity of their document and count as wrong: "
        "{examples}."
    )
    UNPLACED_ARGUMENTS = (
        "{count:,} of {total:,} predicted arguments are not in their document's text, and count "
        "as wrong: {examples}."
    )
    UNKNOWN_EVENT_TYPES = (
        "{count:,} of {total:,} templates have an unknown event type and earn nothing: "
        "{examples}. The types are {types}."
    )
    UNKNOWN_ENTITY_TYPES = (
        "{count:,} predicted entities have a type that no gold one has, and are wrong in the "
        "typed scores: {examples}."
    )
    GROUPS_ABSENT = (
        "{count:,} predictions have a relation that is in no group, so the scores for {groups} "
        "are absent."
    )
    GROUPS_PARTIAL = (
        "{count:,} predictions have a relation that is in no group, so the scores for {groups} "
        "do not count them."
    )
    NO_EVIDENCE = "The predictions cite no evidence, so their evidence scores are 0, and not shown."
    UNSCORED_PAIRS = (
        "{count:,} predictions join two diseases, a gene and a variant, or a gene and a species. "
        "They are left out, as in the official scorer."
    )
    UNPLACED_FACTS = (
        "{count:,} {side} facts have an entity with no position in the text, and so can match "
        "only by name."
    )
    NO_MENTION_MATCHES = (
        "No predicted mention has a gold one's offsets. They count Unicode characters of the "
        "text from 0, end excluded."
    )
    GOLD_ENTITIES = (
        "The predicted entities are exactly the gold's. If the system was given them, these are "
        "no end-to-end scores."
    )
    UNKNOWN_GOLD_RELATIONS = (
        "{count:,} gold facts have a relation outside the dataset's inventory: {examples}."
    )
    UNUSUAL_GOLD_TYPES = (
        "{count:,} gold facts join types that the benchmark does not pair in that way."
    )
    UNSCORED_GOLD = (
        "{count:,} of {total:,} gold {task} relations have an entity with no mention in the "
        "text, and are left out, as in the official scorer."
    )
    NO_TRAINING_SPLIT = "Ign F1 is absent: the training split could not be had (see --train)."
    NO_TRAINING_FILE = "Ign F1 is absent: give {split} with --train."
    UNRELATED_TRAINING = "{split} shares no relation with the gold, so Ign F1 leaves nothing out."
    NOT_THE_RUNS_RESULT = "This is not the run's own result ({scores}): {reasons}."
    TUNED_ON_THIS_SPLIT = (
        "The run chose its checkpoint and thresholds on {split}, so this score is optimistic."
    )


class SystemNote(Kind):
    """On how a system's folder was read. These name local paths, so no result keeps them."""

    SCORED_BY_NAME = "{system} is scored by its entities' names, as the other systems give names."
    SCORED_AS_RUNS = "{system} is scored as the runs beside it were, with --{option} {value}."
    NOT_A_RUN = "{path} is none of the seeds' runs, and was left out."
    REPEATED_SEED = "{path} has the seed of {earlier}, and was left out."
    REPEATED_PREDICTIONS = "{path} holds the predictions of {earlier}, and was left out."
    ONE_FILE_READ = "Of {folder}, only {file} was read."


class ToolNote(Kind):
    """From `ensemble` and `agree`."""

    NO_VOTES = (
        "The predictions cover {covered:,} of {total:,} documents, "
        "and vote for nothing in the others."
    )
    UNKNOWN_NAMES = (
        "{count:,} predictions name no entity of their document, and have no vote: {examples}."
    )
    SAME_PREDICTIONS = "{first} and {second} hold the same predictions, and each has a vote."
    ENSEMBLE_BY_NAME = "Some systems' texts are matched by name, so the file asks for that too."
    NO_SHARED_TEXT = "{first} and {second} share no text, and are not compared."
    UNSHARED_TEXTS = (
        "{count:,} documents of {file} are not in {other}, and are left out of their agreement: "
        "{examples}."
    )
    UNPLACED_MENTIONS = (
        "{file}: {count:,} mentions have no position. They match only a mention of the same "
        "name that has none either."
    )
    ENTITIES_ALONE = "{file} marks entities alone, so its facts are not compared."


_SOME = "{count:,} of {total:,} replies "
_WHICH = " ({examples})."


class ReplyNote(Kind):
    """The ways in which a reply can be at fault. These say nothing of which facts are right."""

    FAILED = f"{_SOME}are missing because the request failed, and count as nothing found{_WHICH}"
    SEVERAL = f"{_SOME}held several answers, of which one was taken{_WHICH}"
    CUT_OFF = f"{_SOME}were cut off, so that only their finished items count{_WHICH}"
    REFUSED = f"{_SOME}were refusals, and count as nothing found{_WHICH}"
    REPAIRED = f"{_SOME}were repaired{_WHICH}"
    UNREADABLE = f"{_SOME}were unreadable, and count as nothing found{_WHICH}"

    @property
    def label(self) -> str:
        """The fault without its numbers, as in "replies that were repaired"."""
        return f"replies that {self.value.removeprefix(_SOME).removesuffix(_WHICH)}"


_PLURAL = re.compile(r"\(s\)|(y)\(ies\)")


class ComparabilityNote(Kind):
    """Why a run's scores cannot be set beside published ones."""

    OTHER_SPLITS = (
        "Trained on {train} and selected on {dev}, not on the official splits: the scores are "
        "not comparable with published ones."
    )
    OTHER_EXAMPLES = (
        "The examples came from {train}, not from the official training split: the scores are "
        "not comparable with published ones."
    )
    FOLDS = (
        "Pooled over {folds} folds of {split}, each predicted by a model that never saw it: the "
        "scores are not comparable with published ones."
    )
    UNOFFICIAL_TRAINING = (
        "The model's run did not learn from the official splits alone: the scores are not "
        "comparable with published ones."
    )


class UnscoredNote(Kind):
    """Why a run has predictions but no score."""

    NO_LABELS = "The test documents have no labels, so there is no score. See {file}."
    BLIND_TEST = "{instructions} This run's is {file}."


class RunNote(Kind):
    """On what a model was trained on, and how."""

    STARTED_FROM = "Training started from {model}, whose training data counts too."
    TEACHER = "The model was distilled from {model}, whose training data counts too."
    UNTRAINED_LABELS = (
        "The training split lacks {labels}. The model cannot predict these, so they count as "
        "missed."
    )
    OVERLAP = "{count} of the {split} documents also occur in the {others} data."
    OVERLAP_UNUSED = OVERLAP + " None of them was used as an example."
    EMPTY_PAGES = "{file} has no text on page {pages}. If that is a scan, it needs OCR."
    OMITTED = "In the {split} split, {what}."
    RULES = (
        "Rules were mined from the dev split ({rules:,}), so the dev score is optimistic. They "
        "added {added:,} facts to the {labels:,} training labels."
    )
    NOT_CALIBRATED = (
        "The confidences are not calibrated, so they are not probabilities. The dev split gave "
        "{right:,} right and {wrong:,} wrong predictions, and calibration needs {needed} of each."
    )
    EVENTS_NOT_CALIBRATED = (
        "The confidences of whole events are not calibrated, though their fillers' are. The dev "
        "split gave {right:,} right and {wrong:,} wrong events, and calibration needs {needed} of "
        "each."
    )
    FLAT_LOSS = (
        "The training loss did not fall: it was {second:.3g} in the second epoch and {last:.3g} in "
        "the last. Lower learning_rate with --set, and check that the labels follow from the text."
    )
    NOTHING_LEARNT = (
        "The model scored 0 on dev in every epoch. It had only {updates:,} optimiser steps, and "
        "most models need a few hundred: raise --epochs."
    )
    SMALL_TEST = (
        "The test split has too few documents ({count:,}) for a score that can be trusted. To test "
        "on every document, cross-validate with --folds 5{train}."
    )
    REPAIRED = (
        "The training labels were repaired: {repeats:,} repeats of a labelled string were "
        "labelled, and {unlinked:,} entities were merged with another of the same name. Dev F1 by "
        "name is {repaired} with the repair and {as_labelled} without."
    )
    REPAIR_DECLINED = (
        "The training labels have {repeats:,} unlabelled repeats and {unlinked:,} unlinked names. "
        "They were left as they are: dev F1 by name is {as_labelled} without the repair and "
        "{repaired} with it."
    )
    REPAIRED_IN_FOLDS = (
        "In {count} of {folds} folds, unlabelled repeats and unlinked names in the training labels "
        "were repaired. The test labels were not, so go by the score by name, or set "
        "repair = true in the dataset's settings."
    )
    TEST_NOT_REPAIRED = (
        "The test labels have the same faults and were not repaired, so the strict scores count "
        "right mentions as wrong. Go by the score by name, or set repair = true in the dataset's "
        "settings."
    )
    RESUMED_FROM_EARLIER_VERSION = (
        "Up to step {step:,} the run was made by an earlier version. Its dropout and rounding "
        "differ from an unbroken run's."
    )
    RESUMED_ELSEWHERE = (
        "Up to step {step:,} the run was on {before}, and then on {after}. Its dropout and "
        "rounding differ from an unbroken run's."
    )
    RESUMED_WITH_OTHER_ENCODER = (
        "The run began with revision {before} of the encoder, and was resumed with the tokenizer "
        "and configuration of revision {after}."
    )
    KEEPS_TRAINING_STRINGS = (
        "The model holds hashes of strings from its training text. Whoever can read the "
        "repository can check a guess at them. To keep none, train with --set lexicon=false."
    )


class ModelNote(Kind):
    """On a saved model's predictions, in `evaluate` and `predict`."""

    EMPTY_PAGES = "{file} has no text on page {pages}. If that is a scan, it needs OCR."
    OMITTED = "{what}."
    CHANGED_SETTINGS = "The model's own settings were changed: {changes}."
    UNKNOWN_TRAINING = "The model does not say which documents it was trained on."
    TRAINED_ON = "The model was trained on {count:,} of these {total:,} documents."
    SELECTED_ON = (
        "The model was chosen on {count:,} of these {total:,} documents, "
        "so the score is optimistic."
    )
    MISSING_LABELS = "The model cannot predict {labels}, so these are missed."
    MIN_PRECISION = (
        "Facts are kept from a confidence of {threshold:.2f}. On the model's dev split, that gave "
        "a precision of {precision:.0%} and a recall of {recall:.0%}."
    )
    CURVE_OF_OWN_SETTINGS = "Those figures are for the model's own settings, which --set changes."
    NO_LOWER_THRESHOLD = (
        "This model only proposes facts that pass its own thresholds, so a threshold of "
        "{threshold:g} can remove facts but adds none."
    )
    OTHER_DATASET = "The model was made for {dataset}."
    OTHER_KNOWN_FACTS = (
        "Ign F1 leaves out the facts of {left_out}, but the model learnt from {learnt}."
    )
    KEPT_CANDIDATES = (
        "The predictions in --output include facts below the threshold. Give `score` the same "
        "threshold to get this result."
    )
    ENTITIES_FROM_RUN = "The entities are found by {model}."
    ENTITIES_FROM_TAGGER = (
        "The entities are found by {model}: mentions with the same text, ignoring case, are one "
        "entity, and a person's single word joins the one longer name of a person that ends in it."
    )
    FINDER_LACKS_TYPES = (
        "The entity finder lacks the model's types {types}, so facts about those are missed."
    )
    RENAMED_TYPE = "The type {given} was read as {read_as}."
    UNTYPED_ENTITIES = (
        "{count:,} entities have no type, so they were tried in every pair, even of types that "
        "the model never learnt. The model relates only these types: {pairs}."
    )
    UNKNOWN_TYPES = (
        "{count:,} entities are in no pair, as their type is one of {types}. The model relates "
        "only these types: {pairs}."
    )
    NO_PAIRS = (
        "{count:,} documents have no pair of entities whose types the model relates ({types})."
    )


def describe_omission(reason: str, count: int) -> str:
    """From "mention(s) were too long" to "3 mentions were too long", or "1 mention was too long".

    A reason without such a plural is followed by its count.
    """
    noun = _PLURAL.search(reason)
    if not noun:
        return f"{reason}: {count:,}"
    before, after = reason[: noun.start()], reason[noun.end() :]
    if count == 1:
        return f"1 {before}{noun[1] or ''}{after.replace(' were ', ' was ', 1)}"
    return f"{count:,} {before}{'ies' if noun[1] else 's'}{after}"


def omission_notes(
    omissions: Mapping[str, int], documents: Mapping[str, str] | None = None
) -> list[Note]:
    """On what `predict` or `evaluate` had to leave out.

    `documents` names a few of the documents, for each reason where they are known.
    """
    places = {why: f" (in {names})" for why, names in (documents or {}).items()}
    texts = (
        describe_omission(why, count) + places.get(why, "")
        for why, count in sorted(omissions.items())
        if count
    )
    return [ModelNote.OMITTED(what=text[0].upper() + text[1:]) for text in texts]


class ReportNote(Kind):
    NO_INTERVAL = (
        "No interval is given: that needs {needed} documents, and the split has {count:,}. So few "
        "say little about other texts."
    )
    SOME_FROM_REPLIES = "Only some of the predictions were read out of raw replies."
    IGN_DIFFERS = "Ign F1 leaves out other training facts for each system, so it does not compare."
    ONE_SEED = "{name} has one seed, so the test takes that output as fixed."
    NO_PUBLISHED = "No published figure has the split, gold and metric of {setting}."
    PUBLISHED_IGN_DIFFERS = "Published Ign F1 leaves out other training facts, and is not shown."
    NEEDS_XELATEX = "{characters} need XeLaTeX or LuaLaTeX, and a font that has them."
    BY_NAME = "Its indices are scored by their entities' names, as other systems give names."
    RANKED_APART = (
        "Entries by index that have no stored score by name are ranked apart from those by name. "
        "To rank all together, give `leaderboard build` the gold with --dataset or --gold."
    )
    FIRST_SEED_SHOWN = (
        "The scores above are the mean of {seeds} seeds. All below shows the first seed, "
        "{first}: name another's file or folder to see that one."
    )
    TEMPLATES_IGNORED = (
        "Below the scores, only the charts by label and by length follow the metric. The rest "
        "match fillers whatever template they are in, which is more lenient."
    )
    TUPLES_POOLED = (
        "Below the scores, only the charts by label and by length average over documents, as "
        "the metric does. The rest count tuples, where the gold has any of their types."
    )
    NO_TRAINING = "There is no chart by training frequency: it needs training documents (--train)."
    NO_CURVE = (
        "{name} has no precision-recall curve: {lacking:,} of its {total:,} predictions lack a "
        "confidence."
    )
    NO_CALIBRATION = "{name} has no calibration plot: its confidences are not between 0 and 1."
