"""int8 for prediction, and the check by which a run makes int8 the default."""

import json
import shutil
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import onnx.parser
import pytest
import torch
from torch import nn

import docie_bench
from docie_bench import DocieError, Extractor
from docie_bench.training import experiment, int8, shared_predictor
from docie_bench.zoo import hardware
from docie_bench.zoo.quantization import PRODUCT_GRAPH, Int8Linear
from docie_bench.zoo.saved import SavedModel

STORED = Path(__file__).parents[1] / "stored/version-1"
PREDICTED = json.loads((STORED / "predictions.json").read_text())
PRODUCT_SOURCE = """
<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
product (float[T, I] inputs, int8[I, O] weight, float[O] scales) => (float[T, O] outputs) {
    outputs = com.microsoft.DynamicQuantizeMatMul(inputs, weight, scales)
}
"""


def test_the_stored_graph_is_its_source():
    """To change it, `onnx.save` the parsed source."""
    assert onnx.load(PRODUCT_GRAPH) == onnx.parser.parse_model(PRODUCT_SOURCE)


@pytest.mark.parametrize(("width", "bias"), [(384, True), (48, False)])
def test_int8_is_near_the_product_for_each_token_despite_outliers(width, bias):
    linear = nn.Linear(width, 40, bias=bias)
    inputs = torch.randn(2, 9, width) * torch.logspace(-2, 2, 9)[:, None]
    inputs[..., 3] *= 30
    inputs[0, 0] = 0
    with torch.no_grad():
        expected, found = linear(inputs), Int8Linear(linear)(inputs)
    assert ((found - expected).norm(dim=2) <= 0.04 * expected.norm(dim=2)).all()


@pytest.mark.parametrize("name", [n for n in PREDICTED if not n.startswith(("tanl", "tempgen"))])
def test_every_encoder_model_runs_in_int8(name, incidents):
    saved, case = SavedModel(STORED / name), PREDICTED[name]
    documents = docie_bench.load(case["dataset"], case["split"], data_dir=incidents)[:2]
    plain = saved.load(case["settings"], "cpu")
    quantized = saved.load(case["settings"], precision="int8")
    assert quantized.network.state_dict().keys() == plain.network.state_dict().keys()
    assert [d.id for d in quantized.predict(documents)] == [d.id for d in documents]


def test_int8_is_refused_where_it_cannot_be_had(tmp_path):
    with pytest.raises(DocieError, match="built on an encoder"):
        Extractor.from_pretrained(STORED / "tanl", precision="int8")
    with pytest.raises(DocieError, match="for a CPU"):
        Extractor.from_pretrained(STORED / "atlop", precision="int8", device="cuda")
    with pytest.raises(DocieError, match="for predict and evaluate"):
        docie_bench.run("atlop", "demo", preset="small", precision="int8", output=tmp_path)


@pytest.fixture
def int8_calls(monkeypatch):
    calls, forward = [], Int8Linear.forward
    monkeypatch.setattr(Int8Linear, "forward", lambda *given: calls.append(1) or forward(*given))
    return calls


def test_only_predict_on_a_cpu_without_bf16_takes_int8_by_default(
    int8_calls, tmp_path, monkeypatch
):
    monkeypatch.setattr(hardware, "has_bf16", lambda _: False)
    model = shutil.copytree(STORED / "atlop", tmp_path / "model")
    file = tmp_path / "in.jsonl"
    docie_bench.export("demo", "dev[:1]", output=file)
    list(docie_bench.predict(model, file, device="cpu"))
    SavedModel(model).update_config(predicts_in_int8=True)
    docie_bench.evaluate(model, "demo", "dev[:1]", device="cpu")
    list(docie_bench.predict(model, file, device="cpu", precision="fp32"))
    with monkeypatch.context() as with_bf16:
        with_bf16.setattr(hardware, "has_bf16", lambda _: True)
        list(docie_bench.predict(model, file, device="cpu"))
    assert not int8_calls
    list(docie_bench.predict(model, file, device="cpu"))
    assert int8_calls


@pytest.mark.parametrize(
    ("precision", "f1", "seconds", "is_default"),
    [
        ("fp32", 0.596, 1, True),
        ("fp32", 0.594, 1, False),
        ("fp32", 0.6, 1.9, False),
        ("bf16", 0.6, 3, True),
        ("bf16", 0.594, 1, False),
    ],
)
def test_a_run_chooses_int8_if_it_beats_fp32_and_loses_under_half_a_point(
    precision, f1, seconds, is_default, int8_calls, encoders, tmp_path, monkeypatch
):
    """The scores and times are made up: 60 F1 and 2 seconds in full precision."""
    now = count()
    clock = SimpleNamespace(perf_counter=lambda: next(now) % 2 * (seconds if int8_calls else 2))
    monkeypatch.setattr(shared_predictor, "time", clock)
    monkeypatch.setattr(experiment, "_dev_scores", lambda *_: {"f1": f1 if int8_calls else 0.6})
    monkeypatch.setattr(int8, "_MIN_WIDTH", 32)
    monkeypatch.setattr(int8, "_MIN_DOCUMENTS", 1)
    settings = {"encoder": encoders["bert"], "epochs": 1, "classifier_width": 64}
    splits = {"train": "train[:2]", "dev": "dev[:1]", "test": "test[:1]"}
    options = {"device": "cpu", "precision": precision, "output": tmp_path}
    docie_bench.run("atlop", "demo", preset="small", settings=settings, **options, **splits)
    assert SavedModel(tmp_path).predicts_in_int8 is is_default
    assert f"dev F1 is {100 * f1:.2f} instead of 60.00" in (tmp_path / "log.txt").read_text()
