"""Runs a .gguf file in llama.cpp, and prints its speed as `octavo-bench --json` does.

Runs in the environment of requirements/llama.txt, through llama.cpp's C interface. As in
llama-bench, a prompt scores only its last token. Each speed is the better of those with and without
flash attention.
"""

import ctypes
import json
import math
import statistics
import time
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from bench import timing


class Context:
    def __init__(self, model: Any, tokens: int, threads: int, flash: bool) -> None:
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = tokens, threads, threads
        options.flash_attn_type = (
            llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
            if flash
            else llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        self._context = llama_cpp.llama_init_from_model(model, options)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def reset(self) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._context), False)

    def decode(self, batch: Any) -> None:
        if (status := llama_cpp.llama_decode(self._context, batch)) != 0:
            raise ValueError(f"llama_decode gave {status}")

    def scores(self, tokens: NDArray[np.int32]) -> NDArray[np.float32]:
        """For every token of a new text."""
        batch = _batch(tokens)
        wanted = np.ones(len(tokens), np.int8)
        batch.logits = wanted.ctypes.data_as(ctypes.POINTER(ctypes.c_int8))
        self.reset()
        self.decode(batch)
        found = llama_cpp.llama_get_logits(self._context)
        return np.ctypeslib.as_array(found, (len(tokens), self.vocabulary))


def _batch(tokens: NDArray[np.int32]) -> Any:
    """It borrows the tokens."""
    first = tokens.ctypes.data_as(ctypes.POINTER(ctypes.c_int32))
    return llama_cpp.llama_batch_get_one(first, len(tokens))


def speeds(context: Context, prompt: int, generate: int, seconds: float) -> tuple[float, float]:
    random = np.random.default_rng(timing.SEED)
    tokens = random.integers(context.vocabulary, size=prompt + generate, dtype=np.int32)
    first = _batch(tokens[:prompt])
    others = [_batch(tokens[at : at + 1]) for at in range(prompt, len(tokens))]

    def turn() -> tuple[float, float]:
        context.reset()
        start = time.perf_counter()
        context.decode(first)
        middle = time.perf_counter()
        for batch in others:
            context.decode(batch)
        return prompt / (middle - start), generate / (time.perf_counter() - middle)

    turn()
    deadline = time.perf_counter() + seconds
    turns = [turn()]
    while time.perf_counter() < deadline:
        turns.append(turn())
    reading, generating = map(statistics.median, zip(*turns, strict=True))
    return reading, generating


def perplexity(context: Context, windows: NDArray[np.int32]) -> float:
    """Of every token but a window's first."""
    losses = []
    for tokens in windows:
        scores = context.scores(tokens)[:-1]
        scores -= scores.max(axis=1, keepdims=True)
        chosen = scores[np.arange(len(scores)), tokens[1:]]
        losses.append(float(np.mean(np.log(np.exp(scores).sum(axis=1)) - chosen)))
    return math.exp(statistics.mean(losses))


def main() -> None:
    parser = timing.make_parser(__doc__)
    parser.add_argument("--prompt", type=int, default=128)
    parser.add_argument("--generate", type=int, default=128)
    parser.add_argument("--perplexity", type=Path, help="an .npy of tokens, to score in its place")
    arguments = parser.parse_args()
    llama_cpp.llama_backend_init()
    options = llama_cpp.llama_model_default_params()
    model = llama_cpp.llama_model_load_from_file(bytes(arguments.model), options)
    if model is None:
        parser.error(f"llama.cpp could not read {arguments.model}")
    if arguments.perplexity:
        samples = np.load(arguments.perplexity).astype(np.int32)
        windows = samples.reshape(len(samples), -1)
        context = Context(model, windows.shape[1], arguments.threads, flash=False)
        print(json.dumps({"perplexity": perplexity(context, windows)}))
        return
    counts = arguments.prompt, arguments.generate
    found = (
        speeds(
            Context(model, sum(counts), arguments.threads, flash), *counts, arguments.seconds / 2
        )
        for flash in (False, True)
    )
    reading, generating = map(max, zip(*found, strict=True))
    result = {"prompt_tokens_per_s": reading, "generated_tokens_per_s": generating}
    print(json.dumps({**result, "version": llama_cpp.__version__}))


if __name__ == "__main__":
    main()
