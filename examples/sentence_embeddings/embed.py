"""Ranks sentences by their likeness to a query, with all-MiniLM-L6-v2 in integers."""

import argparse
import sys
from pathlib import Path

import numpy as np
import octavo
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"  # The ONNX export of sentence-transformers' model.
MAX_TOKENS = 256


def load_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()  # The model's length is open, so each sentence runs at its own.
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


def tokenize(tokenizer: Tokenizer, sentence: str) -> tuple[NDArray[np.int64], ...]:
    """The model's inputs in order, each as a batch of one."""
    tokens = tokenizer.encode(sentence)
    rows = (tokens.ids, tokens.attention_mask, tokens.type_ids)
    return tuple(np.array([row], np.int64) for row in rows)


def quantize(tokenizer: Tokenizer, calibration: Path | None, path: Path) -> None:
    model = octavo.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    if calibration is None:
        quantized, report = octavo.quantize(model, recipe="dynamic")
    else:
        lines = filter(str.strip, calibration.read_text(encoding="utf-8").splitlines())
        quantized, report = octavo.quantize(model, (tokenize(tokenizer, line) for line in lines))
    verdict = "passed" if report.passed else "failed"
    print(f"Verification {verdict}, at {report.outputs[0].sqnr_db:.1f} dB.", file=sys.stderr)
    quantized.save(path)


def embed(
    interpreter: octavo.Interpreter, tokenizer: Tokenizer, sentence: str
) -> NDArray[np.float32]:
    """The mean of the tokens' states, scaled to length 1 so that a dot product is a cosine."""
    (states,) = interpreter.invoke(*tokenize(tokenizer, sentence))
    mean = states[0].mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("query")
    add("sentences", nargs="+")
    add("--calibration", type=Path, help="quantize anew on this text, a sentence on each line")
    add("--model", type=Path, default="minilm.octavo", help="where the quantized model is kept")
    arguments = parser.parse_args()

    tokenizer = load_tokenizer()
    if arguments.calibration or not arguments.model.exists():
        quantize(tokenizer, arguments.calibration, arguments.model)
    interpreter = octavo.Interpreter(octavo.load(arguments.model))
    query = embed(interpreter, tokenizer, arguments.query)
    ranked = [(embed(interpreter, tokenizer, text) @ query, text) for text in arguments.sentences]
    for cosine, text in sorted(ranked, reverse=True):
        print(f"{cosine:5.2f}  {text}")


if __name__ == "__main__":
    main()
