"""Writes a language model from the hub as llama.cpp's files, unless they are there.

Runs in the environment of requirements/llama.txt. The files hold no vocabulary, as Octavo's do not,
and llama.cpp quantizes them with its defaults, so without an importance matrix.
"""

import argparse
import ctypes
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from bench.decoder_data import DECODERS, GGUF_TYPES, Decoder

Weights = Iterator[tuple[str, NDArray[np.float32]]]


def _weights(decoder: Decoder) -> Weights:
    file = Path(hf_hub_download(decoder.repository, "model.safetensors"))
    for name, tensor in sorted(safetensors.deserialize(file.read_bytes())):
        if tensor["dtype"] == "BF16":
            values = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view("f4")
        else:
            values = np.frombuffer(tensor["data"], np.float32)
        yield name, values.reshape(tensor["shape"])


def _llama(writer: Any, config: dict[str, Any], weights: Weights) -> Weights:
    depth = config["hidden_size"] // config["num_attention_heads"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(depth)
    for name, values in weights:
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp turns pairs of neighbours, and the source a head's two halves.
            halves = values.reshape(-1, 2, depth // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        yield name, values


def _gpt2(writer: Any, config: dict[str, Any], weights: Weights) -> Weights:
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    for name, values in weights:
        if not name.endswith(".attn.bias"):  # The causal mask.
            yield name, values.T if name.startswith("h.") else values


def _write_float(decoder: Decoder, path: Path) -> None:
    config = json.loads(Path(hf_hub_download(decoder.repository, "config.json")).read_text())
    architecture, translate, layers = {
        "llama": (gguf.MODEL_ARCH.LLAMA, _llama, "num_hidden_layers"),
        "gpt2": (gguf.MODEL_ARCH.GPT2, _gpt2, "n_layer"),
    }[config["model_type"]]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_block_count(config[layers])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(architecture, config[layers])
    for name, values in translate(writer, config, _weights(decoder)):
        own = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(own, np.ascontiguousarray(values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _quantize(source: Path, kind: str, path: Path) -> None:
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(options)) != 0:
        raise ValueError(f"llama.cpp could not quantize {source} to {kind}")


def make(decoder: Decoder) -> None:
    decoder.folder.mkdir(parents=True, exist_ok=True)
    partial = decoder.folder / "partial.gguf"
    if not decoder.gguf("F32").exists():
        _write_float(decoder, partial)
        partial.rename(decoder.gguf("F32"))
    for kind in GGUF_TYPES:
        if not decoder.gguf(kind).exists():
            _quantize(decoder.gguf("F32"), kind, partial)
            partial.rename(decoder.gguf(kind))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=DECODERS)
    make(DECODERS[parser.parse_args().name])


if __name__ == "__main__":
    main()
