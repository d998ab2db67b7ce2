"""A decoder in the Python package and in octavo-bench."""

import pickle
import subprocess
import sys
import unittest

import numpy as np
import octavo
from command import MODEL, CommandTest
from decoders import Gpt2, Llama
from onnx_models import run_oracle

PEAK_GROWTH = """
import re, sys, octavo
def size(key):
    return 1024 * int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
before = size("VmRSS")
octavo.Interpreter(sys.argv[1], backend="reference").invoke([1, 2, 3], scored=1)
print(size("VmHWM") - before)
"""


class Interpreter(CommandTest):
    def load(self, source, **options):
        source.save(self.folder / "model.onnx")
        return octavo.load(self.folder / "model.onnx", **options)

    def test_continues_a_text_until_it_is_reset(self):
        for source in Llama(), Gpt2():
            interpreter = octavo.Interpreter(self.load(source))
            tokens = source.tokens(1, 70)
            (whole,) = interpreter.invoke(tokens)
            (expected,) = run_oracle(self.folder / "model.onnx", [tokens])
            np.testing.assert_allclose(whole, expected, atol=1e-4)
            self.assertEqual(interpreter.length, 70)
            interpreter.reset()
            parts = [
                interpreter.invoke(tokens[0, :60], scored=2)[0],
                interpreter.invoke([tokens[0, 60]])[0],
                interpreter.invoke(tokens[:, 61:], scored=100)[0],
            ]
            np.testing.assert_allclose(np.concatenate(parts, 1), expected[:, 58:], atol=1e-4)

    def test_a_long_prompt_has_the_bits_of_one_run(self):
        source = Llama()
        model, _ = octavo.quantize(self.load(source, context=600), source.tokens(8, 1, 256))
        tokens = source.tokens(1, 600)
        (whole,) = octavo.Interpreter(model).invoke(tokens)
        interpreter = octavo.Interpreter(model, threads=2)
        for scored in 1, 3, 300:
            (last,) = interpreter.invoke(tokens, scored=scored)
            np.testing.assert_array_equal(last, whole[:, -scored:])
            interpreter.reset()

    def test_what_is_refused_leaves_the_text_as_it_was(self):
        source = Llama(mask=True, positions=True)
        model = self.load(source, context=20)
        self.assertEqual(model.context, 20)
        tokens = source.tokens(1, 6)
        (whole,) = octavo.Interpreter(model).invoke(**source.feed(tokens))
        interpreter = octavo.Interpreter(model)
        interpreter.invoke(*source.feed(tokens[:, :4]).values())
        for message, arrays, named in [
            ("17 tokens after 4 do not fit the context of 20", [[0] * 17], {}),
            ("has no tokens", [np.zeros((1, 0), int)], {}),
            ("96", [[1, 96]], {}),
            ("scored is 0", [[1]], {"scored": 0}),
            ("'attention_mask' has 0", [[1, 2]], {"attention_mask": [0, 1]}),
            ("'position_ids' has 0 at token 0, expected 4", [[1, 2]], {"position_ids": [0, 1]}),
            ("'mask' is given twice, or is none of", [[1]], {"mask": [1]}),
            ("'input_ids' has no array", [], {"attention_mask": [1]}),
        ]:
            with self.assertRaisesRegex(octavo.Error, message):
                interpreter.invoke(*arrays, **named)
        (rest,) = interpreter.invoke(tokens[:, 4:], attention_mask=[1] * 6, position_ids=[4, 5])
        np.testing.assert_allclose(rest, whole[:, 4:], atol=1e-4)

    def test_a_bad_token_late_in_a_long_prompt_leaves_the_text_as_it_was(self):
        source = Llama()
        model = self.load(source, context=600)
        tokens = source.tokens(1, 4)
        untouched, interpreter = octavo.Interpreter(model), octavo.Interpreter(model)
        for each in untouched, interpreter:
            each.invoke(tokens[:, :3])
        with self.assertRaisesRegex(octavo.Error, "96"):
            interpreter.invoke([1] * 400 + [96], scored=1)
        self.assertEqual(interpreter.length, 3)
        expected, found = (each.invoke(tokens[:, 3:])[0] for each in (untouched, interpreter))
        np.testing.assert_allclose(found, expected, atol=1e-4)

    def test_without_a_cache_it_is_any_other_model(self):
        model = self.load(Llama(), context=0)
        self.assertIsNone(model.context)
        interpreter = octavo.Interpreter(model)
        np.testing.assert_array_equal(interpreter.invoke([1, 2]), interpreter.invoke([1, 2]))
        with self.assertRaisesRegex(octavo.Error, "scored is for a decoder"):
            interpreter.invoke([1], scored=1)

    def test_a_target_without_state_has_no_cache(self):
        source, path = Llama(mask=True), self.folder / "model.onnx"
        source.save(path)
        samples = [source.feed(source.tokens(1, 16, seed=seed)) for seed in range(4)]
        for given in path, octavo.load(path):
            model, _ = octavo.quantize(given, samples, recipe="int8", target=".onnx")
            self.assertIsNone(model.context)
            self.assertEqual(octavo.verify(path, model, samples).samples, 4)
        for target in ".onnx", ".tflite":
            with self.assertRaisesRegex(octavo.Error, "cannot hold a decoder's cache"):
                octavo.quantize(octavo.load(path, context=32), samples, target=target)

    def test_a_stored_one_is_in_memory_once_and_outlasts_its_file(self):
        path = self.folder / "model.octavo"
        self.load(Llama(words=100_000, layers=1)).save(path)
        command = [sys.executable, "-c", PEAK_GROWTH, path]
        growth = int(subprocess.run(command, capture_output=True, check=True).stdout)
        self.assertLess(growth, 1.5 * path.stat().st_size)
        model = octavo.load(path)
        self.assertEqual(octavo.load(path, context=16).context, 16)
        path.unlink()
        copy = pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(*(octavo.Interpreter(x).invoke([7]) for x in (model, copy)))


class Bench(CommandTest):
    def setUp(self):
        super().setUp()
        Llama().save(self.folder / "model.onnx")

    def bench(self, *flags):
        return self.json("model.onnx", "--seconds", 0, *flags, program="-bench")

    def test_times_either_part_or_both(self):
        for prompt, generate in (5, 3), (5, 0), (0, 3):
            result = self.bench("--prompt", prompt, "--generate", generate, "--profile")
            rates = result["prompt_tokens_per_s"], result["generated_tokens_per_s"]
            self.assertEqual([rate > 0 for rate in rates], [prompt > 0, generate > 0])
            seconds = sum(n / rate for n, rate in zip((prompt, generate), rates, strict=True) if n)
            self.assertAlmostEqual(seconds * 1e6 / result["median_us"], 1, places=3)
            self.assertIn("cached_attention", [node["op"] for node in result["nodes"]])
            self.assertEqual(len(result["token_nodes"]), len(result["nodes"]) if generate else 0)
        text = self.octavo("model.onnx", "--seconds", 0, "--generate", 3, program="-bench").stdout
        self.assertRegex(text, r"^Generation of 3: [\d.]+ tokens/s")

    def test_generation_follows_the_prompt(self):
        cuts = [("--prompt", 8), ("--prompt", 5, "--generate", 3), ("--generate", 8)]
        sums = {self.bench("--backend", "reference", *cut)["checksum"] for cut in cuts}
        self.assertEqual(len(sums), 1)
        self.assertNotIn(self.bench("--backend", "reference", "--prompt", 7)["checksum"], sums)

    def test_without_those_flags_each_run_starts_a_text(self):
        self.assertNotIn("prompt_tokens_per_s", self.bench("--context", 64, "--profile"))

    def test_refusals(self):
        for message, *arguments in [
            ("are for a decoder", MODEL, "--prompt", 4),
            ("are for a decoder", "model.onnx", "--context", 0, "--generate", 4),
            ("both 0", "model.onnx", "--prompt", 0),
            ("17 tokens exceed its context of 16", "model.onnx", "--context", 16, "--prompt", 17),
            ("takes a number", "model.onnx", "--generate", -1),
        ]:
            self.assertIn(message, self.octavo(*arguments, status=2, program="-bench").stderr)


if __name__ == "__main__":
    unittest.main()
