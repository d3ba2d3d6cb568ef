"""The sizes of a split."""

from collections.abc import Sequence

from docie_bench.documents import Document, Schema, gold_tuples, type_groups


def split_statistics(documents: Sequence[Document], schema: Schema) -> dict[str, int]:
    sizes = {
        "documents": len(documents),
        "tokens": sum(not token.isspace() for d in documents for token in d.tokens),
        "entities": sum(len(d.entities) for d in documents),
        "mentions": sum(len(entity.mentions) for d in documents for entity in d.entities),
    }
    if not any(document.is_labelled for document in documents):
        return sizes
    if schema.task == "relations":
        facts = sum(len({(r.head, r.tail, r.label) for r in d.relations or ()}) for d in documents)
        return sizes | {"relations": facts}
    if schema.task in ("tuples", "clusters"):
        tuples = sum(len(gold_tuples(d, group)) for d in documents for group in type_groups(schema))
        return sizes | {"relations": tuples}
    if schema.task == "templates":
        return sizes | {"templates": sum(len(d.templates or ()) for d in documents)}
    return sizes
