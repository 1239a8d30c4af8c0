# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf", "huggingface-hub", "ml-dtypes", "numpy", "safetensors"]
# ///
"""Convert SmolLM2-135M-Instruct to a GGUF file for llama.cpp, without PyTorch.

uv run examples/local_model/make_gguf.py smollm2.gguf
"""

import argparse
import json
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (the weights are bfloat16, which NumPy knows only after this import)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_architecture(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_name(MODEL)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])


def write_tokenizer(writer: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    by_number = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    control = {token["id"] for token in tokenizer["added_tokens"]}
    numbers = range(len(by_number))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_number[n] for n in numbers])
    writer.add_token_types([gguf.TokenType.CONTROL if n in control else gguf.TokenType.NORMAL for n in numbers])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def interleave_halves(weight: np.ndarray, heads: int) -> np.ndarray:
    """Rotary embeddings pair row i of a head with row i + half in Transformers, but adjacent rows in llama.cpp."""
    rows = np.arange(len(weight)).reshape(heads, 2, -1).transpose(0, 2, 1).ravel()
    return weight[rows]


def write_weights(writer: gguf.GGUFWriter, source: Path, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(source / "model.safetensors", framework="numpy") as weights:
        for name in sorted(weights.keys()):
            weight = weights.get_tensor(name).astype(np.float32)
            if heads := rotary_heads.get(name.split(".")[-2]):
                weight = interleave_halves(weight, heads)
            precision = np.float32 if weight.ndim == 1 else np.float16  # llama.cpp wants its norms in full
            writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.astype(precision))


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Convert {MODEL} to a GGUF file.")
    parser.add_argument("out", type=Path, help="the file to write")
    out = parser.parse_args().out
    if out.exists():
        parser.error(f"{out} exists already. Choose another name.")

    source = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((source / "config.json").read_text(encoding="utf-8"))
    writer = gguf.GGUFWriter(out, "llama")
    write_architecture(writer, config)
    write_tokenizer(writer, source)
    write_weights(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    print(f"Wrote {out}")


if __name__ == "__main__":
    main()
