import pytest
import torch
from tiny_models import build

import docie_bench
from docie_bench.zoo import fixed_weights


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.05)])
@pytest.mark.parametrize("shape", [(1, 24), (300, 24), (2, 5, 24), (0, 24)])
@pytest.mark.parametrize("has_bias", [True, False])
def test_a_packed_layer_is_the_plain_product(dtype, tolerance, shape, has_bias):
    states = torch.randn(shape[::-1]).to(dtype).permute(*reversed(range(len(shape))))
    weights, bias = torch.randn(2, 7, 24).to(dtype), torch.randn(7).to(dtype)
    with fixed_weights.fixed_weights():
        for weight in (*weights, *weights):
            found = fixed_weights.linear(states, weight, bias if has_bias else None, dtype)
            expected = states.float() @ weight.float().T + has_bias * bias.float()
            torch.testing.assert_close(found.float(), expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("model", ["atlop", "gadepo"])
def test_a_prediction_sees_the_weights_as_they_are_now(model, encoders, monkeypatch):
    extractor, _ = build(model, encoders["bert"])
    documents = docie_bench.load("demo", "train[:3]")

    def confidences():
        found = enumerate(extractor.predict(documents))
        return {(n, r.head, r.tail, r.label): r.confidence for n, d in found for r in d.relations}

    before = confidences()
    for parameter in extractor.network.parameters():
        parameter.data.add_(0.1 * torch.randn_like(parameter))
    after = confidences()
    monkeypatch.setattr(fixed_weights, "_can_pack", lambda _: False)
    assert before != after == pytest.approx(confidences(), abs=2e-4)
