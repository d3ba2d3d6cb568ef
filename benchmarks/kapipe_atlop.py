"""KAPipe's ATLOP, the fastest other implementation that we know, on our documents.

`make bench-peer` installs it into a folder of its own.
"""

import torch
from kapipe.docre import ATLOP
from kapipe.nn_utils import get_optimizer2


def kapipe_document(document):
    """Its mentions are in the text's order, and a span includes its last word."""
    placed = sorted(
        (m.span, number, m.name) for number, e in enumerate(document.entities) for m in e.mentions
    )
    untyped = {"entity_type": "", "entity_id": ""}
    return {
        "doc_key": document.id,
        "sentences": [
            " ".join("".join(word.split()) or "_" for word in sentence)
            for sentence in document.sentences
        ],
        "mentions": [
            {"span": (start, end - 1), "name": name, **untyped} for (start, end), _, name in placed
        ],
        "entities": [
            {"mention_indices": [i for i, m in enumerate(placed) if m[1] == number], **untyped}
            for number in range(len(document.entities))
        ],
        "relations": [
            {"arg1": r.head, "relation": r.label, "arg2": r.tail} for r in document.relations
        ],
    }


class KapipeWorkloads:
    """The same encoder, documents, batch size and precision as our `Workloads`."""

    def __init__(self, ours):
        self.recipe = ours.recipe
        self.hardware = ours.extractor.hardware
        self.documents = list(map(kapipe_document, ours.documents))
        labels = ["NO-REL", *ours.extractor.schema.labels]
        self.atlop = ATLOP(
            model_name="atlop_model",
            bert_pretrained_model_name_or_path=self.recipe.encoder,
            # It pads each segment. This setting pads less than segments of 512 tokens would.
            max_seg_len=256,
            token_embedding_method="overlap",
            entity_pooling_method="logsumexp",
            use_localized_context_pooling=True,
            bilinear_block_size=self.recipe.options["block_size"],
            loss_function_name="adaptive_thresholding_loss",
            possible_head_entity_types=None,
            possible_tail_entity_types=None,
            top_k_labels=4,
            vocab_relation={label: number for number, label in enumerate(labels)},
            device=self.hardware.device,
        )
        self.atlop.model.block_bilinear.bias.data[0] = 5  # as ours, so that few pairs pass
        # Its decoding goes through NumPy, which has no bf16.
        self.atlop.model.block_bilinear.register_forward_hook(lambda _, __, logits: logits.float())
        rates = self.recipe.learning_rate, self.recipe.new_learning_rate
        self.optimizer = get_optimizer2(self.atlop.model, *rates, adam_eps=1e-6)

    def train(self):
        """What its trainer does in a step, without the evaluations and files."""
        size = self.recipe.batch_size
        for first in range(0, len(self.documents), size):
            with self.hardware.autocast():
                outputs = [self.atlop.compute_loss(d) for d in self.documents[first : first + size]]
            losses, _, pairs, _ = zip(*outputs, strict=True)
            loss = sum(losses) / sum(pairs)
            loss.backward()
            for parameters in self.atlop.model.get_params():
                torch.nn.utils.clip_grad_norm_(parameters, self.recipe.clip)
            self.optimizer.step()
            self.optimizer.zero_grad()
        loss.item()  # waits for a GPU

    def predict(self):
        with self.hardware.autocast():
            for document in self.documents:
                self.atlop.extract(document)
