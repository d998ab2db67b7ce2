"""Attention however it is spelt: one operator, right in float and in integers."""

import itertools
import json
import os
import subprocess
import unittest

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper
from onnx_models import Net, TestCase, nodes, octavo, operators, run, run_oracle, sqnr

HEADS, DEPTH = 4, 16
WIDTH = HEADS * DEPTH
LOWEST = float(np.finfo(np.float32).min)
FLOAT, BOOL = TensorProto.FLOAT, TensorProto.BOOL


class Block(Net):
    """Its inputs are [batch, length, WIDTH] values, and a [batch, length] mask of integers."""

    def __init__(self, batch="batch", length="length"):
        super().__init__()
        self.x = self.input(declared=[batch, length, WIDTH])
        self.inputs.append(helper.make_tensor_value_info("x1", TensorProto.INT64, [batch, length]))
        self.flags = self.op("Unsqueeze", "x1", [1, 2])

    def dense(self, x, outputs=WIDTH, inputs=WIDTH):
        weights = self.normal(inputs, outputs) / np.float32(np.sqrt(inputs))
        return self.op("Add", self.op("MatMul", x, weights), self.normal(outputs) / 4)

    def heads(self, x, order=(0, 2, 1, 3)):
        split = self.op("Reshape", self.dense(x), [0, 0, HEADS, DEPTH])
        return self.op("Transpose", split, perm=order)

    def join(self, x):
        return self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def attend(self, mask, x=None, guard=False):
        x = x or self.x
        scores = self.op("MatMul", self.heads(x), self.heads(x, (0, 2, 3, 1)))
        weights = self.op("Softmax", mask(self, self.op("Div", scores, DEPTH**0.5)))
        if guard:
            weights = self.op("Where", self.op("IsNaN", weights), 0.0, weights)
        return self.dense(self.join(self.op("MatMul", weights, self.heads(x))))

    def encoder(self, mask):
        """A layer as BERT's, with two channels that are far larger than the rest."""
        gains = np.ones(WIDTH, np.float32)
        gains[[3, 40]] = 30
        x = self.op("Add", self.x, self.attend(mask))
        x = self.op("LayerNormalization", x, gains, gains - 1)
        weights = self.normal(WIDTH, 256) / 8 / gains[:, None]
        hidden = self.op("Tanh", self.op("MatMul", x, weights))
        return self.dense(hidden, inputs=256)

    def square(self, x):
        """Expands [batch, 1, 1, length] to a row for each query."""
        length = self.op("Shape", "x1", start=1)
        return self.op("Expand", x, self.op("Concat", [1, 1], length, length, axis=0))

    def inverted(self, flags):
        return self.op("Sub", 1.0, self.op("Cast", flags, to=FLOAT))


def product(net, scores, level=-10000.0):
    return net.op("Add", scores, net.op("Mul", net.inverted(net.flags), level))


def lowest(net, scores):
    return product(net, scores, LOWEST)


def filled(net, scores):
    inverted = net.inverted(net.square(net.flags))
    mask = net.op("Where", net.op("Cast", inverted, to=BOOL), LOWEST, inverted)
    return net.op("Add", mask, scores)


def selected(net, scores):
    return net.op("Where", net.square(net.op("Equal", net.flags, 0)), LOWEST, scores)


def infinite(net, scores):
    seen = net.square(net.op("Cast", net.flags, to=BOOL))
    return net.op("Add", scores, net.op("Where", seen, 0.0, -np.inf))


def biased(net, scores):
    bias = net.op("Unsqueeze", net.op("Transpose", net.dense(net.x, HEADS), perm=[0, 2, 1]), [2])
    return net.op(
        "Add", scores, net.op("Add", bias, net.op("Mul", net.inverted(net.flags), LOWEST))
    )


def replaced(net, scores):
    """As T5 has it."""
    bias = net.op("Unsqueeze", net.op("Transpose", net.dense(net.x, HEADS), perm=[0, 2, 1]), [2])
    seen = net.op("Cast", net.flags, to=BOOL)
    return net.op("Add", scores, net.op("Where", seen, bias, LOWEST))


def causal(net, scores):
    ones = net.square(net.op("Cast", net.op("Add", net.op("Mul", net.flags, 0), 1), to=FLOAT))
    scores = net.op(
        "Where", net.op("Cast", net.op("Trilu", ones, upper=0), to=BOOL), scores, LOWEST
    )
    return product(net, scores)


def sample(random, length, ends):
    values = random.standard_normal((len(ends), length, WIDTH)).astype(np.float32)
    return [values, (np.arange(length) < np.array(ends)[:, None]).astype(np.int64)]


def shape_flags(inputs):
    return [f"--input-shape=x{i}={'x'.join(map(str, x.shape))}" for i, x in enumerate(inputs)]


class AttentionTest(TestCase):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(2)
        self.quantized = self.folder / "quantized.octavo"

    def quantize(self, *flags, output=None, lengths=range(8, 40), make=None):
        """No calibration sample is padded."""
        samples = self.folder / "samples"
        samples.mkdir(exist_ok=True)
        for i, length in enumerate(lengths):
            random = np.random.default_rng(i)
            values, mask = make(random, length) if make else sample(random, length, [length])
            np.savez(samples / f"{i:02}.npz", x0=values, x1=mask)
        self.quantized.unlink(missing_ok=True)  # One that fails would not replace it.
        arguments = (self.path, "--calibration", samples, "-o", output or self.quantized)
        return json.loads(octavo("quantize", *arguments, "--json", *flags, statuses=(0, 1)))

    def decibels(self, inputs):
        found = run(self.quantized, inputs, *shape_flags(inputs))[0]
        return sqnr(run_oracle(self.path, inputs)[0], found)

    def arena_bytes(self, model, length):
        flags = shape_flags(sample(self.random, length, [1]))
        command = [os.environ["OCTAVO"] + "-bench", model, *flags, "--seconds=0", "--json"]
        return json.loads(subprocess.check_output(command))["memory_bytes"]


class Recognizing(AttentionTest):
    def check_block(self, net, output, ends=(9, 4, 0)):
        inputs = sample(self.random, 9, ends)
        # Beside -10000, float32 keeps three decimals of a score.
        self.assert_matches(
            net.save(self.path, output), inputs, *shape_flags(inputs), tolerance=1e-3
        )
        inputs[1][:, 0] = 1
        self.assert_matches(self.path, inputs, *shape_flags(inputs))
        found = operators(self.path)
        self.assertEqual(found.count("attention"), 1)
        self.assertFalse({"softmax", "matmul"} & set(found))
        return found

    def test_masks_are_not_expanded_and_may_hide_a_whole_row(self):
        for mask in product, lowest, filled, selected, infinite:
            with self.subTest(mask.__name__):
                net = Block()
                found = self.check_block(net, net.attend(mask, guard=mask is infinite))
                self.assertFalse({"transpose", "tile", "select"} & set(found))

    def test_masks_keep_their_meaning_for_odd_inputs(self):
        for level, value in (-1e4, 2), (-1e4, -1), (-1e8, 0):
            with self.subTest(level=level, value=value):
                net = Block()
                net.save(self.path, net.attend(lambda n, s, own=level: product(n, s, own)))
                inputs = sample(self.random, 9, [0])
                inputs[1][0, 3:5] = value
                self.assert_matches(self.path, inputs, tolerance=2e-3)

    def test_a_bias_and_two_masks(self):
        for mask in biased, replaced, causal:
            with self.subTest(mask.__name__):
                net = Block()
                self.check_block(net, net.attend(mask), ends=(9, 4))

    def test_a_mask_that_is_not_one_value_of_its_integers(self):
        for kind, threshold in ("Less", 1), ("Less", 7), ("Equal", 7), ("Greater", 1):
            with self.subTest(kind, threshold=threshold):
                net = Block()
                hidden = net.op(kind, net.flags, threshold)
                net.save(self.path, net.attend(lambda n, s, h=hidden: n.op("Where", h, LOWEST, s)))
                values, _ = sample(self.random, 12, [12])
                self.assert_matches(self.path, [values, np.arange(-2, 10)[None]])
                self.assertIn("attention", operators(self.path))

    def test_batch_and_heads_in_one_axis(self):
        net = Block()
        length = net.op("Shape", "x1", start=1)
        stack = net.op("Concat", [-1], length, [DEPTH], axis=0)
        q, k, v = (net.op("Reshape", net.heads(net.x), stack) for _ in range(3))
        scores = net.op("MatMul", net.op("Mul", q, 0.25), net.op("Transpose", k, perm=[0, 2, 1]))
        scores = net.op("Reshape", scores, net.op("Concat", [-1, HEADS], length, length, axis=0))
        scores = net.op(
            "Reshape", lowest(net, scores), net.op("Concat", [-1], length, length, axis=0)
        )
        mixed = net.op("MatMul", net.op("Softmax", scores), v)
        mixed = net.op("Reshape", mixed, net.op("Concat", [-1, HEADS], length, [DEPTH], axis=0))
        self.assertNotIn("transpose", self.check_block(net, net.dense(net.join(mixed))))

    def test_operands_in_no_order_of_ours(self):
        net = Net()
        q, k, v = net.input(2, 3, 5, 8), net.input(2, 3, 8, 7), net.input(2, 3, 7, 4)
        scores = net.op("Add", net.op("MatMul", q, k), net.input(5, 7))
        self.assertIn("attention", self.check(net, net.op("MatMul", net.op("Softmax", scores), v)))

    def test_weights_that_are_an_output_stay_spelt_out(self):
        net = Net()
        weights = net.op("Softmax", net.op("MatMul", net.input(5, 8), net.input(8, 7)))
        self.assertNotIn(
            "attention", self.check(net, net.op("MatMul", weights, net.input(7, 4)), weights)
        )

    def test_it_exports_to_tflite(self):
        exported, inputs = self.folder / "m.tflite", sample(self.random, 9, [4, 0])
        for mask in lowest, infinite, biased:
            net = Block(2, 9)
            octavo(
                "convert",
                net.save(self.path, net.attend(mask, guard=mask is infinite)),
                "-o",
                exported,
            )
            interpreter = Interpreter(str(exported))
            interpreter.allocate_tensors()
            for port, values in zip(interpreter.get_input_details(), inputs, strict=True):
                interpreter.set_tensor(port["index"], values)
            interpreter.invoke()
            found = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
            np.testing.assert_allclose(found, run_oracle(self.path, inputs)[0], atol=1e-4)


class KeyBiases(AttentionTest):
    def save(self, size, shows_keys=False, rows=(0, 0)):
        """The keys' layer has the shape `rows` before its last axis."""
        net = Block(1, 9)
        keys = net.op(
            "MatMul", net.op("Reshape", net.x, [*rows, WIDTH]), net.normal(WIDTH, WIDTH) / 8
        )
        keys = net.op("Add", keys, size * net.normal(WIDTH))
        heads = net.op(
            "Transpose", net.op("Reshape", keys, [1, 9, HEADS, DEPTH]), perm=[0, 2, 3, 1]
        )
        weights = net.op("Softmax", lowest(net, net.op("MatMul", net.heads(net.x), heads)))
        result = net.join(net.op("MatMul", weights, net.heads(net.x)))
        return net.save(self.path, result, *[keys] * shows_keys)

    def test_a_large_one_costs_no_precision(self):
        inputs = sample(self.random, 9, [7])
        for rows in (0, 0), (9,):
            with self.subTest(rows=rows):
                (exact,) = run_oracle(self.save(0, rows=rows), inputs)
                self.assertLess(sqnr(exact, run_oracle(self.save(1e4, rows=rows), inputs)[0]), 80)
                np.testing.assert_allclose(run(self.path, inputs)[0], exact, atol=2e-5)

    def test_it_stays_where_the_keys_are_an_output(self):
        self.assert_matches(self.save(3, shows_keys=True), sample(self.random, 9, [7]))

    def test_verify_does_not_take_it_for_an_error(self):
        for recipe in "int16", "dynamic":
            counts = []
            for size in 0.3, 3:
                self.save(size)
                layers = self.quantize("--recipe", recipe, lengths=[9] * 20)["layers"]
                self.assertGreater(min(min(x["sqnr_db"], x["own_sqnr_db"]) for x in layers), 25)
                counts.append(len(layers))
            self.assertEqual(counts[0], counts[1] + 1)


class Quantizing(AttentionTest):
    def save(self, mask=lowest, **shape):
        net = Block(**shape)
        net.save(self.path, net.encoder(mask))

    def convert(self):
        octavo("convert", self.path, "-o", self.folder / "float.octavo")
        self.path = self.folder / "float.octavo"

    def test_a_huge_token_does_not_take_over_the_fit(self):
        net = Block()
        x = net.op(
            "Add", net.dense(net.x), net.attend(lambda _, scores: scores, net.op("Tanh", net.x))
        )
        net.save(self.path, net.op("LayerNormalization", x, np.ones(WIDTH, np.float32)))

        def with_huge_token(random, length):
            inputs = sample(random, length, [length])
            inputs[0][0, 0, :4] = 3000
            return inputs

        self.quantize("--min-sqnr=0", "--set=compensated_rounding=false", make=with_huge_token)
        self.assertGreater(self.decibels(with_huge_token(self.random, 30)), 33)

    def test_an_rms_norm_beside_it_is_one_node(self):
        net = Block()
        power = net.op("ReduceMean", net.op("Pow", net.x, 2.0), [-1])
        inverse = net.op("Div", 1.0, net.op("Sqrt", net.op("Add", power, 1e-6)))
        norm = net.op("Mul", net.normal(WIDTH), net.op("Mul", net.x, inverse))
        net.save(self.path, net.attend(lowest, norm))
        for recipe, least in ("auto", 30), ("int8", 20), ("int16", 35):
            self.quantize("--recipe", recipe)
            self.assertIn("layer_norm", operators(self.quantized))
            self.assertGreater(self.decibels(sample(self.random, 30, [20])), least)

    def test_a_large_table_of_positions_is_stored_in_int8(self):
        net = Block(1, 2000)
        net.save(self.path, net.attend(lowest, net.op("Add", net.x, net.normal(2000, WIDTH))))
        octavo("quantize", self.path, "--recipe=dynamic", "-o", self.quantized)
        self.assertLess(self.quantized.stat().st_size, 0.35 * self.path.stat().st_size)
        self.assertGreater(self.decibels(sample(self.random, 2000, [1500])), 30)

    def test_each_recipe_keeps_masks_that_calibration_never_saw(self):
        least = {"auto": 30, "dynamic": 18, "int8": 12, "int16": 33}
        for mask, recipe in itertools.product((lowest, biased, replaced, causal), least):
            with self.subTest(recipe, mask=mask.__name__):
                self.save(mask)
                report = self.quantize("--recipe", recipe)
                self.assertGreater(self.decibels(sample(self.random, 70, [70, 9])), least[recipe])
                if recipe.startswith("int") and mask is not causal:
                    self.assertEqual(report["float_nodes"], [])

    def test_auto_has_one_product_for_three_and_moves_outliers_into_the_weights(self):
        self.save()
        inputs = sample(self.random, 50, [50])
        self.quantize("--set=equalize=false", "--min-sqnr=0")
        plain = self.decibels(inputs)
        self.quantize()
        self.assertGreater(self.decibels(inputs), plain + 6)
        products = [node for node in nodes(self.quantized) if node["macs"]]
        self.assertEqual([node["type"] for node in products], ["int8", "int16"] + ["int8"] * 3)
        # The norm applies the gains itself.
        kinds = [node["op"] for node in nodes(self.quantized)]
        self.assertEqual(kinds[kinds.index("layer_norm") + 1], "quantize")

    def test_joined_layers_answer_for_their_own_error(self):
        self.save()
        tables = [
            {x["name"]: x for x in self.quantize("--recipe=dynamic", *flags)["layers"]}
            for flags in ([], ["--set=fuse_attention=false"])
        ]
        joined, apart = (
            {name: x["own_sqnr_db"] for name, x in table.items() if x["op"] == "fully_connected"}
            for table in tables
        )
        self.assertEqual(len(joined), 6)
        for name, decibels in joined.items():
            self.assertAlmostEqual(decibels, apart[name], delta=1, msg=name)
        (attention,) = (x for x in tables[0].values() if x["op"] == "attention")
        self.assertGreater(attention["own_sqnr_db"], 55)

    def test_joined_layers_keep_their_weights_shared(self):
        sizes = []
        for repeats in 1, 4:
            net = Block()
            x = net.x
            for _ in range(repeats):
                net.random = np.random.default_rng(1)
                x = net.attend(lowest, x)
            net.save(self.path, x)
            self.quantize("--recipe=dynamic")
            sizes.append(json.loads(octavo("inspect", self.quantized, "--json"))["weight_bytes"])
            self.assertEqual(operators(self.quantized).count("fully_connected"), 2 * repeats)
        self.assertLess(sizes[1], 1.1 * sizes[0])

    def test_auto_widens_from_there_and_records_how(self):
        self.save()
        self.assertTrue(self.quantize("--min-sqnr=45")["passed"])
        inputs = sample(self.random, 20, [11])
        first = run(self.quantized, inputs)[0]
        recipe = self.folder / "found.toml"
        recipe.write_text(octavo("recipe", self.quantized))
        self.assertIn("[[rule]]", recipe.read_text())
        self.quantize("--recipe", recipe)
        np.testing.assert_array_equal(run(self.quantized, inputs)[0], first)

    def test_a_sample_has_the_same_bits_alone_padded_in_a_batch_and_on_every_back_end(self):
        backends = [x["name"] for x in json.loads(octavo("backends", "--json")) if x["available"]]
        batch = sample(self.random, 45, [45, 21])
        batch[0][0] *= 100
        batch[0][1, 21:] *= 100
        cases = [(lowest, recipe) for recipe in ("auto", "dynamic", "int8", "int16")]
        for mask, recipe in [*cases, (product, "auto"), (replaced, "auto"), (causal, "dynamic")]:
            self.save(mask)
            self.quantize("--recipe", recipe)
            alone = run(self.quantized, [x[1:, :21] for x in batch], "--backend=reference")[0]
            for backend in backends:
                with self.subTest(recipe, mask=mask.__name__, backend=backend):
                    flags = (*shape_flags(batch), "--backend", backend, "--threads=2")
                    np.testing.assert_array_equal(
                        run(self.quantized, batch, *flags)[0][1:, :21], alone
                    )

    def test_an_lstm_beside_it_has_the_same_bits_on_every_back_end(self):
        net = Block()
        steps = net.op("Transpose", net.attend(lowest), perm=[1, 0, 2])
        weights = net.normal(1, 96, WIDTH) / 8, net.normal(1, 96, 24) / 8
        hidden = net.op("Squeeze", net.op("LSTM", steps, *weights, hidden_size=24), [1])
        net.save(self.path, net.op("Transpose", hidden, perm=[1, 0, 2]))
        self.assertTrue(self.quantize()["passed"])
        (lstm,) = (node for node in nodes(self.quantized) if node["op"] == "lstm")
        self.assertEqual(lstm["type"], "int8")
        inputs = sample(self.random, 30, [20])
        self.assertGreater(self.decibels(inputs), 25)
        np.testing.assert_array_equal(
            run(self.quantized, inputs), run(self.quantized, inputs, "--backend=reference")
        )

    def test_a_long_row_keeps_its_small_probabilities(self):
        """One key has half of the weight, and each of the others a 4000th of that."""
        net, keys = Net(), 4001
        q, k, v = net.input(1, 2, 1), net.input(1, 1, keys), net.input(1, keys, 1)
        net.save(self.path, net.op("MatMul", net.op("Softmax", net.op("MatMul", q, k)), v))
        inputs = [np.ones((1, 2, 1)), np.zeros((1, 1, keys)), np.ones((1, keys, 1))]
        inputs[1][..., 0], inputs[2][:, 0] = np.log(keys - 1), 0
        inputs = [x.astype(np.float32) for x in inputs]
        for flags in ["--recipe=dynamic"], ["--recipe=int16", "--set=fallback_range=-10,10"]:
            self.quantized.unlink(missing_ok=True)
            octavo("quantize", self.path, *flags, "-o", self.quantized, statuses=(0, 1))
            self.assertIn("attention", operators(self.quantized))
            np.testing.assert_allclose(run(self.quantized, inputs)[0], 0.5, atol=0.02)

    def test_memory_grows_linearly_with_the_length(self):
        self.save(filled)
        self.quantize()
        for model in self.path, self.quantized:
            short, long = (self.arena_bytes(model, length) for length in (1024, 4096))
            self.assertLess(long, 4.1 * short)

    def test_rules_for_its_parts_keep_it_spelt_out(self):
        self.save(length=16)
        self.convert()
        for flags in ["--set=ignore=softmax"], ["--set=fuse_attention=false"]:
            self.quantize("--recipe=int8", *flags, lengths=[16] * 20)
            self.assertIn("softmax", operators(self.quantized))
        self.quantize("--recipe=int8", "--set=ignore=attention", lengths=[16] * 20)
        self.assertIn(
            ("attention", "float32"), [(x["op"], x["type"]) for x in nodes(self.quantized)]
        )

    def test_a_converted_model_still_quantizes_to_tflite(self):
        net = Block(1, 16)
        net.save(self.path, net.attend(lowest))
        self.convert()
        report = self.quantize("--recipe=int8", output=self.folder / "m.tflite", lengths=[16] * 20)
        self.assertGreater(report["outputs"][0]["sqnr_db"], 20)

    def test_statistics_serve_both_forms(self):
        self.save(biased, length=16)
        self.quantize("--recipe=int16", lengths=[16] * 20)
        statistics, samples = self.folder / "m.stats", self.folder / "samples"
        octavo("calibrate", self.path, "--data", samples, "-o", statistics)
        for fuse in "true", "false":
            flags = ("--statistics", statistics, "--data", samples, f"--set=fuse_attention={fuse}")
            octavo("quantize", self.path, "--recipe=int16", *flags, "-o", self.quantized)
            self.assertEqual("attention" in operators(self.quantized), fuse == "true")


if __name__ == "__main__":
    unittest.main()
