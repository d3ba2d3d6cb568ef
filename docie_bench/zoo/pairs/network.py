"""What ATLOP and GADePo share: an encoder, a way to pool it, and the pair classifier."""

from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedConfig

from docie_bench.zoo.pairs.batch import Batch
from docie_bench.zoo.pairs.classifier import PairClassifier
from docie_bench.zoo.pairs.losses import adaptive_threshold_loss, global_threshold_loss
from docie_bench.zoo.pairs.specs import PairOptions
from docie_bench.zoo.parts.encoder import EncoderNetwork


class PairNetwork(EncoderNetwork):
    options_class = PairOptions

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.classifier = PairClassifier(
            self.encoder.config.hidden_size,
            self.options.classifier_width,
            self.options.block_size,
            classes=len(config.labels) + 1,
            context=self.options.pair_context,
        )
        self.add_pooling(self.encoder.config)
        self.post_init()

    def add_pooling(self, encoder_config: PreTrainedConfig) -> None:
        """Create whatever parameters `pool` needs."""

    def start_from_encoder(self, marker_id: int) -> None:
        """Set the new parameters whose first values come from the pretrained encoder."""

    def pool(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Entities (documents, entities, hidden) and contexts (documents, links, hidden)."""
        raise NotImplementedError

    def pooling_tokens(self, entities: int, pairs: int) -> int:
        """How many tokens pooling adds to a document."""
        return 0

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, PairClassifier):
            module.reset()

    def forward(self, **tensors: Tensor) -> dict[str, Tensor]:
        batch = Batch(**tensors)
        return self.classify(batch, *self.pool(batch))

    def classify(
        self, batch: Batch, entities: Tensor, contexts: Tensor | None
    ) -> dict[str, Tensor]:
        logits = self.classifier(entities, contexts, batch.heads, batch.tails, batch.pair_links)
        if not self.training:
            return {"logits": logits}
        if self.options.loss == "atgl":
            loss = global_threshold_loss(logits, batch.labels, self.options.atgl_alpha)
        else:
            loss = adaptive_threshold_loss(logits, batch.labels)
        return {"logits": logits, "loss": loss}
