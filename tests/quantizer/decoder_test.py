"""Quantizing and verifying language models, on tiny ones."""

import itertools
import unittest
from dataclasses import dataclass

import numpy as np
from command import CommandTest
from decoders import Gpt2, Llama


@dataclass
class Uneven(Llama):
    """As in a trained model, a few channels of each norm are far larger than the rest."""

    def gain(self, width):
        gains = super().gain(width) / 2
        gains[5::23] *= 8
        return gains


class DecoderTest(CommandTest):
    def make(self, decoder):
        self.decoder = decoder
        decoder.save(self.folder / "model.onnx")
        np.save(self.folder / "fit.npy", decoder.tokens(32, 1, 64))
        np.save(self.folder / "eval.npy", decoder.tokens(16, 1, 64, seed=1))

    def quantize(self, *flags, output="model.octavo", calibration="fit.npy", **options):
        given = ["--calibration", calibration] if calibration else []
        return self.json(
            "quantize", "model.onnx", *given, "-o", output, "--force", "--threads", 1, *flags,
            **options,
        )  # fmt: skip

    def divergence(self, *flags):
        loose = ("--data", "eval.npy", "--set", "max_kl_divergence=9")
        return self.quantize(*loose, *flags)["kl_divergence"]

    def inspect(self, name="model.octavo"):
        return self.json("inspect", name)

    def operators(self):
        return [node["op"] for node in self.inspect()["nodes"]]

    def contents(self, name="model.octavo"):
        return (self.folder / name).read_bytes()


class Recipes(DecoderTest):
    def test_each_recipe_passes_on_each_kind_of_model(self):
        for decoder in (Llama(), Gpt2(), Llama(tied=False, width=80, key_heads=1)):
            self.make(decoder)
            for recipe in ("auto", "int8", "int4", "dynamic", "weights"):
                with self.subTest(decoder=decoder, recipe=recipe):
                    result = self.quantize("--recipe", recipe)
                    self.assertEqual(result["outputs"][0]["kind"], "next_tokens")
                    self.assertLess(result["kl_divergence"], 0.15 if recipe == "int4" else 0.003)
                    self.assertEqual(result["integer_share"], 0 if recipe == "weights" else 1)
                    self.assertEqual(result["warnings"], [])

    def test_pieces_give_the_bits_of_the_whole_text_everywhere(self):
        backends = [x["name"] for x in self.json("backends") if x["available"]]
        cases = [(Uneven(), "int4"), (Uneven(), "auto"), (Gpt2(), "int4")]
        for decoder, recipe in cases:
            self.make(decoder)
            self.divergence("--recipe", recipe)
            text = decoder.tokens(1, 1, 42, seed=2)
            whole = self.run_model("model.octavo", [text], "--backend", "reference")[0]
            for backend in set(backends) - {"auto"}:
                for piece, threads in ((1, 1), (1, 2), (7, 3), (42, 2)):
                    with self.subTest(decoder=decoder, recipe=recipe, backend=backend, piece=piece):
                        flags = ("--stream", "--backend", backend, "--threads", threads)
                        found = self.run_model("model.octavo", [text.reshape(-1, 1, piece)], *flags)
                        np.testing.assert_array_equal(found[0].reshape(whole.shape), whole)

    def test_a_tied_table_is_stored_once(self):
        self.make(Uneven(words=4096, layers=1))
        table = 4096 * 64
        for recipe in ("auto", "dynamic", "weights", "int4"):
            with self.subTest(recipe):
                self.divergence("--recipe", recipe, "--context", 64)
                self.assertLess(len(self.contents()), 1.5 * table)
                self.assertIn("embedding", self.operators())

    def test_grouped_heads_come_from_one_product_and_a_cache_of_bytes(self):
        self.make(Llama())
        for flags in ((), ("--set", "weight_bits=4")):
            self.divergence(*flags)
            self.assertEqual(self.operators().count("fully_connected"), 2 * 5 + 1)
        cache = 2 * 2 * 2048 * 32  # Layers, keys and values, tokens, and their values.
        self.assertLess(self.inspect()["arena_bytes"], 2 * cache)

    def test_fitting_blocks_and_extra_bits_each_lower_the_error(self):
        self.make(Uneven(width=128))
        narrow = ("--set", "weight_bits=4")
        nearest = (*narrow, "--set", "compensated_rounding=false", "--set", "equalize=false")
        errors = [
            self.divergence(*nearest, "--set", "block_size=0"),
            self.divergence(*nearest),
            self.divergence(*narrow),
            self.divergence("--recipe", "int4"),
            self.divergence("--recipe", "dynamic"),
            self.divergence("--recipe", "dynamic", "--set", "block_size=32"),
        ]
        for worse, better in itertools.pairwise(errors):
            self.assertLess(better, 0.9 * worse, errors)

    def test_extra_bits_go_where_the_outputs_need_them(self):
        class OneLoudLayer(Llama):
            def mlp(self, x):
                first = not hasattr(self, "loud")
                y = super().mlp(x)
                if first:
                    self.loud = [n.name for n in self.net.nodes if n.op_type == "MatMul"][-3:]
                return y if first else self.op("Mul", y, 0.01)

        self.make(OneLoudLayer(layers=4))
        sizes = []
        for bits in (0.25, 1.25):
            chosen = self.divergence("--recipe", "int4", "--set", f"extra_bits={bits}")
            sizes.append(len(self.contents()))
        weights = 96 * 64 + 4 * 64 * (3 * 64 + 3 * 128)
        self.assertLess(sizes[1] - sizes[0], 1.05 * weights / 8)
        rule = f"[[rule]]\nnames = {self.decoder.loud}\nweight_bits = 4\n"
        self.write("held.toml", f"extends = 'int4'\nextra_bits = 1.25\n{rule}")
        self.assertLess(chosen, 0.7 * self.divergence("--recipe", "held.toml"))

    def test_the_recorded_recipe_makes_the_same_model(self):
        self.make(Uneven())
        for flags in ((), ("--recipe", "int4"), ("--set", "weight_bits=4")):
            self.divergence(*flags)
            self.write("found.toml", self.octavo("recipe", "model.octavo").stdout)
            self.quantize("--recipe", "found.toml", "--data", "eval.npy", output="again.octavo")
            self.assertEqual(self.contents(), self.contents("again.octavo"), flags)

    def test_rules_and_the_ignore_list(self):
        self.make(Llama())
        layers = [x["name"] for x in self.inspect("model.onnx")["nodes"] if "conn" in x["op"]]
        for ignored in (layers[1], layers[-1], "cached_attention", "gather"):
            with self.subTest(ignored):
                result = self.quantize("--set", f"ignore={ignored}")
                left = [x for x in result["float_nodes"] if "ignore" in x["reason"]]
                self.assertTrue(left and all(ignored in (x["name"], x["op"]) for x in left))
                self.assertLess(result["kl_divergence"], 0.003)

    def test_samples_of_any_number_and_length(self):
        self.make(Gpt2())
        np.save(self.folder / "long.npy", self.decoder.tokens(1, 1, 50000))
        (self.folder / "mixed").mkdir()
        for i in range(60):
            np.save(self.folder / f"mixed/{i}.npy", self.decoder.tokens(1, 1 + i * 7 % 90, seed=i))
        for samples in ("long.npy", "mixed"):
            result = self.quantize("--recipe", "int4", calibration=samples)
            self.assertEqual(result["warnings"], [])
            self.assertLessEqual(result["tokens"], 4096)

    def test_padding_is_cut_off(self):
        self.make(Gpt2(mask=True, positions=True))
        tokens = self.decoder.tokens(40, 64)
        seen = np.arange(64) < np.arange(25, 65)[:, None]
        seen[::2] = seen[::2, ::-1]
        (self.folder / "bare").mkdir()
        for i, (text, flags) in enumerate(zip(tokens, seen, strict=True)):
            np.save(self.folder / f"bare/{i:02}.npy", text[flags])
        arrays = {"attention_mask": seen.astype(int), "position_ids": seen.cumsum(1) - 1}
        np.savez(self.folder / "padded.npz", input_ids=np.where(seen, tokens, -100), **arrays)
        self.quantize(calibration="bare", output="bare.octavo")
        self.quantize(calibration="padded.npz")
        self.assertEqual(self.contents(), self.contents("bare.octavo"))
        command = ("verify", "model.onnx", "model.octavo", "--data")
        self.assertEqual(self.json(*command, "padded.npz"), self.json(*command, "bare"))
        arrays["attention_mask"][1, 3] = 0
        np.savez(self.folder / "holed.npz", input_ids=tokens, **arrays)
        self.refused("sample 1: input 'attention_mask' has 0 at token 3", *command, "holed.npz")

    def test_a_text_that_passes_the_context_is_verified_in_windows(self):
        self.make(Gpt2())
        np.save(self.folder / "long.npy", self.decoder.tokens(1000))
        self.assertEqual(self.quantize("--data", "long.npy", "--context", 32)["tokens"], 1000)
        result = self.json("verify", "model.onnx", "model.octavo", "--data", "long.npy")
        self.assertEqual(result["tokens"], 1000)

    def test_all_tokens_count_when_only_the_last_is_scored(self):
        self.make(Uneven())
        flags = ("--recipe", "int4", "--set", "max_kl_divergence=9")
        whole = self.quantize(*flags, output="whole.octavo")
        last = self.quantize(*flags, "--dim", "scored=1")
        self.assertEqual(last["kl_divergence"], whole["kl_divergence"])
        self.octavo("convert", "model.onnx", "--dim", "scored=1", "-o", "float.octavo")
        stored = self.octavo(
            "quantize", "float.octavo", "--calibration", "fit.npy", "-o", "stored.octavo", *flags
        )
        self.assertIn("scores only the last 1 token", stored.stderr)
        text = [self.decoder.tokens(1, 1, 20)]
        np.testing.assert_array_equal(
            self.run_model("model.octavo", text)[0],
            self.run_model("whole.octavo", text)[0][:, :, -1:],
        )
        self.assertEqual(
            self.json("verify", "model.onnx", "model.octavo", "--data", "eval.npy")["tokens"], 16
        )

    def test_single_tokens_verify_only_as_a_stream(self):
        self.make(Uneven())
        self.quantize()
        np.save(self.folder / "lone.npy", self.decoder.tokens(40, 1, 1))
        command = ("verify", "model.onnx", "model.octavo", "--data", "lone.npy")
        self.refused("would leave attention untested", *command)
        self.assertEqual(self.json(*command, "--stream")["tokens"], 40)

    def test_without_enough_samples_the_model_writes_its_own(self):
        self.make(Uneven())
        np.save(self.folder / "few.npy", self.decoder.tokens(1, 1, 20))
        unfitted = self.divergence("--recipe", "dynamic")
        for samples in (None, "few.npy"):
            result = self.quantize(calibration=samples)
            self.assertIn("wrote itself", result["warnings"][0])
            self.assertEqual(result["sure"], samples is None)
            checked = self.json("verify", "model.onnx", "model.octavo", "--data", "eval.npy")
            self.assertLess(checked["kl_divergence"], 0.7 * unfitted)
        self.assertIn(
            "itself", self.quantize("--recipe", "dynamic", calibration=None)["verified_on"]
        )

    def test_what_a_decoder_cannot_have_is_refused(self):
        self.make(Llama())
        given = ("model.onnx", "--calibration", "fit.npy", "-o", "out.octavo")
        self.refused("--context 0", "quantize", *given, "--recipe", "int16")
        self.refused("--context 0", "quantize", *given, "--set", "row_scales=false")
        self.refused("leave --io out", "quantize", *given, "--io", "int8")
        self.refused("leave --stream out", "quantize", *given, "--stream")
        self.refused("multiple of 32", "quantize", *given, "--set", "block_size=48")
        self.refused("too short", "quantize", "model.onnx", *given[3:], "--input-shape", "1x1")
        self.refused("too short", "quantize", *given, "--context", 4)
        np.save(self.folder / "column.npy", self.decoder.tokens(5000, 1))
        self.refused("--data has one token", "quantize", *given, "--data", "column.npy")
        column = ("model.onnx", "--calibration", "column.npy", *given[3:])
        self.refused("--calibration has one token", "quantize", *column)
        np.save(self.folder / "batches.npy", self.decoder.tokens(8, 4, 32))
        self.refused(
            "of 4, read its source with --input-shape", "quantize", *given, "--data", "batches.npy"
        )
        given = (*given, "--context", 64)
        self.refused("no ranges to save", "calibrate", *given)
        self.refused("octavo quantize", "finetune", "model.onnx", "--data", *given[2:])

    def test_static_ranges_imply_a_model_without_a_cache(self):
        self.make(Llama(mask=True, layers=1))
        tokens = self.decoder.tokens(8, 1, 16)
        np.savez(self.folder / "both.npz", **{"input_ids": tokens, "attention_mask": tokens**0})
        self.octavo("calibrate", "model.onnx", "--calibration", "both.npz", "-o", "saved.stats")
        self.quantize("--statistics", "saved.stats", "--recipe", "int16", calibration="both.npz")
        self.assertEqual(
            [self.inspect(x)["context"] for x in ("model.onnx", "model.octavo")], [2048, 0]
        )
        result = self.json("verify", "model.onnx", "model.octavo", "--data", "both.npz")
        self.assertEqual(result["outputs"][0]["kind"], "next_tokens")

    def test_blocks_without_a_cache(self):
        self.make(Uneven(width=128, tied=False))
        narrow = ("--context", 0, "--recipe", "int4", "--set", "row_scales=true")
        blocks = (*narrow, "--set", "block_size=32")
        plain = ("--set", "compensated_rounding=false")
        nearest = self.divergence(*blocks, *plain)
        self.assertLess(nearest, 0.9 * self.divergence(*narrow, *plain))
        self.assertLess(self.divergence(*blocks), 0.9 * nearest)
        static = ("--context", 0, "--recipe", "int16", "--set", "block_size=32")
        self.assertIn("'block_size' has no effect", self.quantize(*static)["warnings"][0])


def log_softmax(scores):
    shifted = scores.astype(np.float64) - scores.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


class Verification(DecoderTest):
    def assert_figures(self, result, tokens, first, second, seen):
        first, second = log_softmax(first), log_softmax(second)

        def perplexity(logs):
            picked = np.take_along_axis(logs[..., :-1, :], tokens[..., 1:, None], -1)
            return np.exp(-picked[seen[..., 1:]].mean())

        expected = {
            "tokens": seen.sum(),
            "kl_divergence": (np.exp(first) * (first - second)).sum(-1)[seen].mean(),
            "top1_agreement": (first.argmax(-1) == second.argmax(-1))[seen].mean(),
            "float_perplexity": perplexity(first),
            "quantized_perplexity": perplexity(second),
        }
        for key, value in expected.items():
            self.assertAlmostEqual(result[key] / value, 1, delta=1e-4, msg=key)
            self.assertEqual(result["outputs"][0][key], result[key])

    def test_the_figures_are_numpy_s(self):
        self.make(Gpt2())
        tokens = np.load(self.folder / "eval.npy")
        for flags in ((), ("--context", 0)):
            self.quantize("--recipe", "int4", "--set", "row_scales=true", *flags)
            command = ("verify", "model.onnx", "model.octavo", "--data", "eval.npy", *flags)
            result = self.json(*command, "--report", "report.html")
            scores = [self.run_model(x, [tokens], *flags)[0] for x in command[1:3]]
            self.assert_figures(result, tokens, *scores, np.ones(tokens.shape, bool))
            self.assertTrue(result["layers"])
            for text in (self.octavo(*command).stdout, self.contents("report.html").decode()):
                self.assertIn(f"{result['kl_divergence']:.4f} ±", text)
                self.assertIn(f"{result['quantized_perplexity']:.5g} (", text)

    def test_padding_counts_for_nothing(self):
        self.make(Llama(mask=True))
        tokens = self.decoder.tokens(8, 1, 32)
        seen = np.arange(32) < np.arange(8, 32, 3).reshape(8, 1, 1)
        inputs = [tokens, seen.astype(np.int64)]
        np.savez(self.folder / "padded.npz", input_ids=inputs[0], attention_mask=inputs[1])
        flags = ("--context", 0, "--recipe", "dynamic", "--set", "weight_bits=4")
        result = self.quantize(*flags, "--set", "max_kl_divergence=9", calibration="padded.npz")
        scores = [self.run_model(x, inputs, *flags[:2])[0] for x in ("model.onnx", "model.octavo")]
        self.assert_figures(result, tokens, *scores, seen)

    def test_auto_judges_by_divergence_without_a_cache(self):
        self.make(Llama())
        result = self.quantize("--context", 0)
        self.assertEqual((result["outputs"][0]["kind"], result["widened"]), ("next_tokens", []))
        limit = result["kl_divergence"] / 4
        tighter = self.quantize("--context", 0, "--set", f"max_kl_divergence={limit}")
        self.assertTrue(tighter["widened"])

    def test_a_model_that_sees_later_tokens_has_plain_scores(self):
        class Masked(Llama):
            def seen(self):
                return self.op("GreaterOrEqual", self.keys, np.int64(0))

        self.make(Masked())
        self.assertEqual(self.quantize()["outputs"][0]["kind"], "scores")

    def test_broken_models_fail(self):
        class Changed(Llama):
            def head(self, x):
                return self.change(self, super().head(x))

        self.make(Llama())
        command = ("verify", "model.onnx", "other.onnx", "--data", "eval.npy")
        changes = {
            "KL divergence": lambda net, x: net.op("Mul", x, 1.3),
            "clear choice": lambda net, x: net.op("Neg", x),
            "raises the perplexity": lambda net, x: net.op("Mul", x, 2.0),
            "NaN": lambda net, x: net.op("Sqrt", x),
            "": lambda net, x: net.op("Add", x, 50.0),  # This changes no probability.
        }
        for reason, change in changes.items():
            other = Changed()
            other.change = change
            other.save(self.folder / "other.onnx")
            result = self.json(*command, status=1 if reason else 0)
            self.assertIn(reason, " ".join(result["failures"]))


if __name__ == "__main__":
    unittest.main()
