"""Which models become decoders, and that those give ONNX Runtime's scores in any pieces."""

import json
import unittest
from collections import Counter

import numpy as np
from decoders import LAST, DecoderTest, Gpt2, Llama
from onnx import TensorProto
from onnx_models import RefusedError, octavo, operators, run_oracle

LENGTH = 20


def changed(base, **methods):
    return type(base.__name__, (base,), methods)


class Case(DecoderTest):
    def expected(self, model, tokens):
        return run_oracle(model.save(self.path), list(model.feed(tokens).values()))[0]

    def check(self, model, *flags):
        """Gives the number of nodes of each operator."""
        tokens = model.tokens(1, LENGTH)
        self.assert_decodes(self.path, tokens, self.expected(model, tokens), *flags)
        return Counter(operators(self.path, *flags))

    def describe(self, path, *flags):
        return json.loads(octavo("inspect", path, "--json", *flags))

    def convert(self, name, *flags, source=None):
        octavo("convert", source or self.path, "-o", self.folder / name, *flags)
        return self.folder / name

    def refused(self, message):
        return self.assertRaisesRegex(RefusedError, message)


class Decoders(Case):
    def test_llama_is_only_layers_norms_and_attention(self):
        nodes = {"gather": 3, "advance": 1, "layer_norm": 5, "fully_connected": 15, "slice": 1}
        nodes |= {"cached_attention": 2, "add": 4, "silu": 2, "mul": 2}
        for model in (
            Llama(),
            Llama(mask=True, positions=True, past=True),
            Llama(interleaved=True, key_heads=1),
            Llama(turned=4, past=True),
        ):
            with self.subTest(model):
                self.assertEqual(self.check(model), nodes)

    def test_gpt2_keeps_its_projections_joined(self):
        for model in Gpt2(), Gpt2(past=True, mask=True):
            with self.subTest(model):
                found = self.check(model)
                self.assertEqual((found["slice"], found["reshape"], found["transpose"]), (1, 1, 0))

    def test_what_is_no_rotation_stays_outside(self):
        def warped(self, x):
            return self.op("Add", Llama.rotate(self, x), self.op("Sin", self.angles()))

        def alternating(self, x):
            return self.op("Concat", x, x, axis=1)

        self.assertIn("neg", self.check(changed(Llama, rotate=warped)()))
        self.assertIn("concat", self.check(changed(Llama, repeat=alternating)()))

    def test_a_tied_table_is_stored_once(self):
        def copied(self, x):
            table = next(c for c in self.net.constants if c.name == self.table)
            values = np.frombuffer(table.raw_data, np.float32).reshape(self.words, self.width)
            return self.op("MatMul", x, values.T.copy())

        sizes = [
            self.describe(model.save(self.path))["weight_bytes"]
            for model in (Llama(), changed(Llama, head=copied)(), Llama(tied=False))
        ]
        self.assertEqual(sizes, [sizes[0], sizes[0], sizes[0] + 96 * 64 * 4])

    def test_the_cache_holds_shared_heads_once(self):
        self.assertIn("a cache of 1.0 MB", octavo("inspect", Llama().save(self.path)))

    def test_a_past_makes_any_output_a_decoder(self):
        features = changed(Llama, head=lambda self, x: x)
        self.assertEqual(self.check(features(past=True))["cached_attention"], 2)
        self.assertEqual(self.context(features().save(self.path)), 0)


class OtherModels(Case):
    def check_stays(self, model, reason):
        tokens = model.tokens(1, LENGTH)
        expected = self.expected(model, tokens)
        self.assertEqual(self.context(self.path), 0)
        self.assert_close(self.scores(self.path, tokens[None])[0], expected)
        with self.refused(f"--context 32: the model cannot have a cache: .*{reason}"):
            octavo("inspect", self.path, "--context", 32)

    def test_masks_that_are_not_causal(self):
        def ahead(self):
            distance = self.op("Sub", self.op("Unsqueeze", self.queries, [1]), self.keys)
            return self.op("GreaterOrEqual", distance, np.int64(-1))

        def padding(self):
            flags = self.op("Greater", "input_ids", np.int64(0))
            return self.op("Or", Llama.seen(self), self.op("Unsqueeze", flags, [1, 2]))

        def biased(self, x):
            keys = self.op("Cast", self.keys, to=TensorProto.FLOAT)
            self.addend = self.op("Add", self.addend, self.op("Mul", keys, 0.1))
            return x

        self.check_stays(changed(Llama, seen=ahead)(), "not causal")
        self.check_stays(changed(Llama, seen=padding)(), "depends on the tokens")
        self.check_stays(changed(Llama, embed=biased)(), "has a bias")
        self.check_stays(Llama(window=4), "not causal")

    def test_nodes_that_mix_tokens(self):
        def scrambled(self, x):
            columns = self.op("Transpose", x, perm=[0, 2, 1])
            return self.op("Reshape", columns, self.op("Shape", x))

        def by_length(self, x):
            return self.op("Div", x, self.op("Cast", self.extent(x, 1), to=TensorProto.FLOAT))

        def shifted(self, x):
            some = self.op("Unsqueeze", self.op("Min", self.extent(x, 1), np.int64(8)), [0])
            pads = self.op("Concat", [0, 0], some, [0, 0], self.op("Sub", [8], some), axis=0)
            return self.part(self.op("Pad", x, pads), 0, self.width)

        for name, embed in {
            "sum": lambda self, x: self.op("CumSum", x, np.int64(1)),
            "mean": lambda self, x: self.op("Sub", x, self.op("ReduceMean", x, axes=[1])),
            "softmax": lambda self, x: self.op("Softmax", x, axis=1),
            "reversed": lambda self, x: self.op("Slice", x, [-1], [-LAST], [1], [-1]),
            "scrambled": scrambled,
            "by length": by_length,
            "shifted by length": shifted,
        }.items():
            with self.subTest(name):
                self.check_stays(changed(Llama, embed=embed)(), "may mix tokens")

    def test_positions_that_count_from_the_end(self):
        def embed(self, x):
            self.places = self.op("Sub", self.extent(x, 1), self.places)
            return Gpt2.embed(self, x)

        self.check_stays(changed(Gpt2, embed=embed)(), "depends on the length")

    def test_a_classifier(self):
        head = changed(Gpt2, head=lambda self, x: self.op("MatMul", x, self.weights(64, 3)))
        self.check_stays(head(), "not a score for each")


class Context(Case):
    def test_the_default_is_what_the_model_allows(self):
        def stretched(self):
            """Positions are squeezed into the first 300, if there are more."""
            length = self.op("Cast", self.extent("input_ids", 1), to=TensorProto.FLOAT)
            return self.op(
                "Mul", Llama.angles(self), self.op("Min", self.op("Div", 300.0, length), 1.0)
            )

        def holed(self):
            pair = self.op("Mul", self.op("Unsqueeze", self.queries, [1]), self.keys)
            hole = self.op("Equal", pair, np.int64(701 * 691))
            return self.op("And", Llama.seen(self), self.op("Not", hole))

        def sliced(self, x):
            """A slice stops at the table's end, without an error."""
            length = self.op("Unsqueeze", self.extent(x, 1), [0])
            rows = self.op("Slice", self.net.normal(50, self.width), [0], length, [0])
            return self.op("Add", x, rows)

        for model, context in (
            (changed(Llama, embed=sliced)(), 50),
            (Llama(), 2048),
            (Gpt2(), 100),
            (Llama(window=37), 37),
            (changed(Llama, angles=stretched)(), 300),
            (changed(Llama, seen=holed)(), 701),
        ):
            with self.subTest(context):
                self.assertEqual(self.context(model.save(self.path)), context)

    def test_a_text_may_fill_it_and_no_more(self):
        model = Llama()
        self.check(model, "--context", LENGTH)
        for context in 1, 5, LENGTH - 1:
            with self.refused(f"sample {context}: .*exceed the context of {context}"):
                self.scores(self.path, model.tokens(LENGTH, 1), "--stream", "--context", context)

    def test_it_cannot_pass_the_positions(self):
        with self.refused("--context 101: .* at most 100 tokens"):
            octavo("inspect", Gpt2().save(self.path), "--context", 101)
        with self.refused("--context is -1"):
            octavo("inspect", self.path, "--context", -1)

    def test_a_stored_one_can_only_shrink(self):
        model = Gpt2()
        tokens = model.tokens(1, LENGTH)
        expected = self.expected(model, tokens)
        stored = self.convert("a.octavo", "--context", 64)
        shorter = self.convert("b.octavo", "--context", LENGTH, source=stored)
        self.assertEqual(self.context(shorter), LENGTH)
        self.assert_decodes(shorter, tokens, expected)
        with self.refused("converted for 64 tokens"):
            octavo("inspect", stored, "--context", 65)

    def test_zero_and_other_formats_keep_the_source(self):
        model = Gpt2(mask=True)
        inputs = model.feed(model.tokens(1, LENGTH))
        inputs["attention_mask"][0, 3] = 0
        expected = run_oracle(model.save(self.path), list(inputs.values()))[0]
        self.assert_close(self.scores(self.path, inputs, "--context", 0)[0], expected)
        self.assert_close(run_oracle(self.convert("a.onnx"), list(inputs.values()))[0], expected)
        for name in "b.onnx", "b.tflite":
            with self.refused("cannot hold a decoder's cache"):
                self.convert(name, source=self.convert("a.octavo"))
        with self.refused("--context is for an .octavo"):
            self.convert("b.onnx", "--context", 32)


class Shapes(Case):
    def test_a_batch(self):
        for model in Llama(positions=True, past=True), Gpt2(mask=True, positions=True):
            with self.subTest(model):
                tokens = model.tokens(3, LENGTH)
                flags = "--input-shape", "input_ids=3x1", "--dim", f"sequence={LENGTH}"
                self.assert_decodes(self.path, tokens, self.expected(model, tokens), *flags)
        with self.refused("a cache has a fixed batch"):
            octavo("inspect", self.path, "--dim", "batch=2")
        with self.refused("for a batch of 1"):
            octavo("inspect", self.convert("a.octavo"), "--input-shape", "2x8")

    def test_a_fixed_length_leaves_no_open_axis(self):
        model = Llama()
        tokens = model.tokens(1, LENGTH)
        expected = self.expected(model, tokens)
        for source in self.path, self.convert("open.octavo"):
            fixed = self.convert("fixed.octavo", "--input-shape", "1x4", source=source)
            self.assertEqual(self.describe(fixed)["axes"], [])
            found = self.scores(fixed, tokens.reshape(-1, 1, 4), "--stream")
            self.assert_close(found.reshape(expected.shape), expected)

    def test_only_the_last_rows_are_scored(self):
        def capped(self, x):
            return self.op("Tanh", Gpt2.linear(self, x, self.width, self.words))

        for model in Llama(), changed(Gpt2, head=capped)():
            tokens = model.tokens(1, LENGTH)
            expected = self.expected(model, tokens)[:, -3:]
            self.assert_close(self.scores(self.path, tokens, "--dim", "scored=3")[0], expected)
            found = operators(self.path)
            self.assertEqual(found[found.index("slice") + 1], "layer_norm")

    def test_a_stored_decoder_is_not_cut(self):
        Llama().save(self.path)
        with self.refused("cut its source"):
            octavo("inspect", self.convert("a.octavo"), "--outputs", "scored_rows")


class Data(Case):
    def setUp(self):
        super().setUp()
        self.model = Gpt2(mask=True, positions=True, past=True)
        self.tokens = self.model.tokens(1, LENGTH)
        self.whole = self.expected(self.model, self.tokens)

    def test_pieces_of_any_length(self):
        (self.folder / "pieces").mkdir()
        for i, places in enumerate(np.split(np.arange(LENGTH), [7, 8, 17])):
            piece = {"input_ids": self.tokens[:, places], "position_ids": places[None]}
            np.savez(self.folder / "pieces" / f"{i}.npz", **piece)
        flags = "--input", self.folder / "pieces", "--output", f"{self.folder}/results/"
        octavo("run", self.path, *flags, "--stream")
        results = sorted((self.folder / "results").iterdir())
        found = np.concatenate([np.load(path)["output_0"][0] for path in results], axis=1)
        self.assert_close(found, self.whole)
        with self.refused("1.npz.*'position_ids' has 7 at token 0, expected 0"):
            octavo("run", self.path, *flags)

    def test_inputs_that_say_nothing_new_are_read(self):
        named = self.model.feed(self.tokens)
        numbered = {f"input_{i}": values for i, values in enumerate(named.values())}
        for path in self.path, self.convert("a.octavo"):
            for inputs in named, numbered:
                self.assert_close(self.scores(path, inputs)[0], self.whole)

    def test_others_are_refused(self):
        stored = self.convert("a.octavo")
        padded = np.minimum(np.arange(LENGTH), 1)[None]
        for key, values, message in (
            ("attention_mask", padded, "'attention_mask' has 0 at token 0"),
            ("input_1", padded, "'attention_mask' has 0 at token 0"),
            ("position_ids", padded, "'position_ids' has 1 at token 2, expected 2"),
            ("past_key_values.1.key", np.zeros((1, 4, 1, 16)), "1.key' is not empty"),
        ):
            with self.subTest(key), self.refused(f"{message}.*--context 0"):
                self.scores(stored, {"input_ids": self.tokens, key: values})

    def test_tokens_need_not_come_first(self):
        def declare(self):
            Llama._declare(self)
            self.net.inputs.reverse()

        model = changed(Llama, _declare=declare)(mask=True)
        inputs = {"input_0": np.ones_like(self.tokens), "input_1": self.tokens}
        expected = run_oracle(model.save(self.path), list(inputs.values()))[0]
        self.assertGreater(self.context(self.path), 0)
        self.assert_close(self.scores(self.path, inputs)[0], expected)

    def test_verify(self):
        np.save(self.folder / "tokens.npy", self.model.tokens(4, 1, LENGTH))
        flags = "--data", self.folder / "tokens.npy", "--json"
        other = Gpt2(layers=1).save(self.folder / "other.onnx")
        for second, passed in (self.convert("a.octavo"), True), (other, False):
            found = json.loads(octavo("verify", self.path, second, *flags, statuses=(0, 1)))
            self.assertEqual((found["passed"], found["samples"]), (passed, 4))

    def test_verify_against_a_model_without_a_cache(self):
        source = Gpt2(mask=True)
        source.save(self.path)
        inputs = source.feed(self.tokens)
        inputs["attention_mask"][0, 3] = 0
        np.savez(self.folder / "padded.npz", **inputs)
        plain = self.convert("plain.octavo", "--context", 0)
        found = octavo("verify", self.path, plain, "--data", self.folder / "padded.npz", "--json")
        self.assertTrue(json.loads(found)["passed"])


if __name__ == "__main__":
    unittest.main()
