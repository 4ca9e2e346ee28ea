"""What holue is compared with: sentence-transformers on each of its backends, and toxic-bert."""

import json
from importlib.util import find_spec
from pathlib import Path

import sentence_transformers as st
import torch
from transformers import pipeline

PLAIN = "sentence-transformers"
TOXIC_BERT = "unitary/toxic-bert"
HINT = "INFERENCE_PRECISION_HINT"


def load_plain(name: str, device: str) -> st.SentenceTransformer:
    """On torch, and on a GPU in half precision."""
    half = {"model_kwargs": {"dtype": torch.float16}} if device == "cuda" else {}
    return st.SentenceTransformer(name, device=device, **half)


def load_peers(
    name: str, device: str, scratch: Path, texts: list[str]
) -> dict[str, st.SentenceTransformer]:
    """On a CPU with optimum, also ONNX and OpenVINO. `texts` calibrate OpenVINO's int8."""
    found = {PLAIN: load_plain(name, device)}
    if device != "cpu" or not find_spec("optimum"):
        return found
    from openvino import Core
    from optimum.intel import OVQuantizationConfig

    def load(kind: str, backend: str, file: str, **options: object) -> st.SentenceTransformer:
        found[f"{PLAIN}, {kind}"] = model = st.SentenceTransformer(
            folder, backend=backend, model_kwargs={"file_name": f"{backend}/{file}", **options}
        )
        return model

    folder, sample = str(scratch / "model"), scratch / "sample"
    for backend in "onnx", "openvino":
        st.SentenceTransformer(name, backend=backend).save(folder)
    onnx = load("onnx", "onnx", "model.onnx")
    st.export_optimized_onnx_model(onnx, "O3", folder)
    load("onnx O3", "onnx", "model_O3.onnx")
    for cpu in "avx2", "avx512_vnni":
        st.export_dynamic_quantized_onnx_model(onnx, cpu, folder, file_suffix=cpu)
        load(f"onnx int8 {cpu}", "onnx", f"model_{cpu}.onnx")

    # Left to itself, OpenVINO computes an fp32 model in 16 bits on a CPU that can.
    for precision in sorted({"f32", Core().get_property("CPU", HINT).get_type_name()}):
        load(f"openvino {precision}", "openvino", "openvino_model.xml", ov_config={HINT: precision})
    sample.mkdir()
    (sample / "train.jsonl").write_text("\n".join(json.dumps({"text": each}) for each in texts))
    st.export_static_quantized_openvino_model(
        st.SentenceTransformer(folder, backend="openvino"),  # its own, since it is changed
        OVQuantizationConfig(num_samples=32),
        folder,
        dataset_name=str(sample),
        dataset_config_name="default",
        dataset_split="train",
        column_name="text",
        file_suffix="int8",
    )
    load("openvino int8", "openvino", "openvino_model_int8.xml")
    return found


class ToxicBert:
    """Unitary's classifier, through transformers, in batches of about one length."""

    def __init__(self, dtype: str) -> None:
        self._classify = pipeline("text-classification", TOXIC_BERT, dtype=dtype, device="cpu")

    def chances(self, texts: list[str]) -> list[float]:
        """That each text is toxic."""
        ordered = sorted(set(texts), key=len)
        found = self._classify(ordered, top_k=None, truncation=True, batch_size=8)
        toxic = (next(x["score"] for x in each if x["label"] == "toxic") for each in found)
        by_text = dict(zip(ordered, toxic, strict=True))
        return [by_text[text] for text in texts]
