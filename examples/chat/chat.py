"""Chats with SmolLM2-135M-Instruct in integers. Each line of the input is a turn."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import octavo
from transformers import AutoTokenizer

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 512  # Tokens in a calibration sample.


def export(path: Path) -> None:
    """Writes the model from tokens to scores. Octavo gives it a cache as it reads that."""
    import torch
    from transformers import AutoModelForCausalLM

    class Scores(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)

        def forward(self, input_ids: Any) -> Any:
            return self.model(input_ids, use_cache=False).logits

    example = (torch.arange(8)[None],)
    torch.onnx.export(
        Scores().eval(), example, path, dynamic_shapes=({1: "sequence"},), verbose=False
    )


def quantize(tokens: list[int], recipe: str, path: Path) -> None:
    """Without tokens, the weights are fitted to text that the model writes itself."""
    samples = [np.array([tokens[at : at + WINDOW]]) for at in range(0, len(tokens), WINDOW)] or None
    with tempfile.TemporaryDirectory() as folder:
        export(Path(folder, "model.onnx"))
        quantized, report = octavo.quantize(Path(folder, "model.onnx"), samples, recipe=recipe)
    verdict = "passed" if report.passed else "failed"
    divergence = report.outputs[0].kl_divergence
    print(f"Verification {verdict}, at a KL divergence of {divergence:.3f}.", file=sys.stderr)
    quantized.save(path)


class Chat:
    def __init__(self, interpreter: octavo.Interpreter, tokenizer: Any) -> None:
        self.interpreter = interpreter
        self.tokenizer = tokenizer
        self.messages: list[dict[str, str]] = []
        self.cached: list[int] = []  # The tokens that the interpreter has taken.

    def prompt(self, room: int) -> list[int]:
        """The conversation's tokens. It forgets its oldest turns until there is room to answer."""
        while True:
            tokens: list[int] = self.tokenizer.apply_chat_template(
                self.messages, add_generation_prompt=True, return_dict=False
            )
            if len(tokens) + room <= (self.interpreter.model.context or 0):
                return tokens
            if len(self.messages) == 1:
                self.messages.clear()
                raise ValueError("that line and an answer to it do not fit the model's context")
            del self.messages[:2]

    def answer(self, line: str, limit: int) -> Iterator[str]:
        """Gives the answer in parts, as it grows. Each token is the likeliest one."""
        self.messages.append({"role": "user", "content": line})
        new = self.prompt(limit)
        if len(new) <= len(self.cached) or new[: len(self.cached)] != self.cached:
            self.interpreter.reset()
            self.cached = []
        new = new[len(self.cached) :]

        tokens: list[int] = []
        text = ""
        while len(tokens) < limit:
            (scores,) = self.interpreter.invoke(new, scored=1)
            self.cached += new
            new = [int(scores.argmax())]
            if new[0] == self.tokenizer.eos_token_id:
                break
            tokens += new
            longer = self.tokenizer.decode(tokens)
            if not longer.endswith("\N{REPLACEMENT CHARACTER}"):  # That is half a character.
                yield longer[len(text) :]
                text = longer
        self.messages.append({"role": "assistant", "content": text})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--calibration", type=Path, help="quantize anew on this text")
    add("--recipe", default="auto", help="the recipe to quantize by, such as int4")
    add("--model", type=Path, default="smollm2.octavo", help="where the quantized model is kept")
    add("--max-tokens", type=int, default=256, help="the length of the longest answer")
    add("--threads", type=int, default=1)
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    if arguments.calibration or not arguments.model.exists():
        text = arguments.calibration.read_text(encoding="utf-8") if arguments.calibration else ""
        quantize(tokenizer.encode(text, verbose=False), arguments.recipe, arguments.model)
    chat = Chat(octavo.Interpreter(arguments.model, threads=arguments.threads), tokenizer)
    print("Type a line, or Ctrl-D to end.", file=sys.stderr)
    for line in filter(None, map(str.strip, sys.stdin)):
        try:
            for part in chat.answer(line, arguments.max_tokens):
                print(part, end="", flush=True)
            print("\n", flush=True)
        except ValueError as error:
            print(f"error: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
