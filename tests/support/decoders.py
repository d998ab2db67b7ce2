"""Builds tiny language models in ONNX, spelt much as PyTorch exports them.

`Llama().save(path)` and `Gpt2(past=True).save(path)` have seeded weights, so two that differ only
in their inputs compute the same. A subclass may replace any step.
"""

import re
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper
from onnx_models import Net, TestCase, octavo

LAST = np.iinfo(np.int64).max
LOWEST = float(np.finfo(np.float32).min)


@dataclass
class Decoder:
    words: int = 96
    width: int = 64
    layers: int = 2
    heads: int = 4
    key_heads: int = 4
    tied: bool = True
    mask: bool = False  # It has the input attention_mask.
    positions: bool = False  # Likewise position_ids.
    past: bool = False  # It takes past keys and values, and gives the present ones.
    window: int = 0  # If not 0, a token sees only so many.

    @property
    def depth(self):
        return self.width // self.heads

    def tokens(self, *shape, seed=0):
        return np.random.default_rng(seed).integers(0, self.words, shape)

    def feed(self, tokens):
        """All inputs by name, for the start of a text."""
        batch, length = tokens.shape
        inputs = {"input_ids": tokens}
        if self.mask:
            inputs["attention_mask"] = np.ones_like(tokens)
        if self.positions:
            inputs["position_ids"] = np.tile(np.arange(length), (batch, 1))
        for name in self._pasts():
            inputs[name] = np.zeros((batch, self.key_heads, 0, self.depth), np.float32)
        return inputs

    def save(self, path):
        net = self.net = Net(17)
        self.op, self.presents = net.op, []
        self._declare()
        length = self.extent("input_ids", 1)
        before = self.extent(self._pasts()[0], 2) if self.past else np.int64(0)
        total = self.op("Add", before, length)
        self.queries = self.op("Range", before, total, np.int64(1))
        self.keys = self.op("Range", np.int64(0), total, np.int64(1))
        self.places = "position_ids" if self.positions else self.op("Unsqueeze", self.queries, [0])
        self.addend = self.op("Where", self.seen(), 0.0, LOWEST)
        self.table = net.name(net.normal(self.words, self.width) / 4)
        x = self.embed(self.op("Gather", self.table, "input_ids"))
        for layer in range(self.layers):
            x = self.op("Add", x, self.attention(self.norm(x), layer))
            x = self.op("Add", x, self.mlp(self.norm(x)))
        return net.save(path, self._named(self.head(self.norm(x)), "logits"), *self.presents)

    def _pasts(self):
        layers = range(self.layers if self.past else 0)
        return [f"past_key_values.{i}.{kind}" for i in layers for kind in ("key", "value")]

    def _declare(self):
        def add(name, *shape, kind=TensorProto.INT64):
            self.net.inputs.append(helper.make_tensor_value_info(name, kind, ("batch", *shape)))

        add("input_ids", "sequence")
        if self.mask:
            add("attention_mask", "past + sequence" if self.past else "sequence")
        if self.positions:
            add("position_ids", "sequence")
        for name in self._pasts():
            add(name, self.key_heads, "past", self.depth, kind=TensorProto.FLOAT)

    def _named(self, x, name):
        self.net.nodes.append(helper.make_node("Identity", [x], [name]))
        return name

    def extent(self, x, axis):
        return self.op("Gather", self.op("Shape", x), np.int64(axis))

    def part(self, x, begin, end, step=1):
        return self.op("Slice", x, [begin], [end], [-1], [step])

    def weights(self, inputs, outputs):
        return self.net.normal(inputs, outputs) / np.float32(np.sqrt(inputs))

    def gain(self, width):
        return 1 + self.net.normal(width) / 8

    def seen(self):
        distance = self.op("Sub", self.op("Unsqueeze", self.queries, [1]), self.keys)
        seen = self.op("GreaterOrEqual", distance, np.int64(0))
        if self.window:
            seen = self.op("And", seen, self.op("Less", distance, np.int64(self.window)))
        if self.mask:
            flags = self.op("Cast", "attention_mask", to=TensorProto.BOOL)
            seen = self.op("And", seen, self.op("Unsqueeze", flags, [1, 2]))
        return seen

    def embed(self, x):
        return x

    def split(self, x):
        x = self.op("Reshape", x, [0, 0, -1, self.depth])
        return self.op("Transpose", x, perm=[0, 2, 1, 3])

    def remember(self, x, layer, kind):
        if not self.past:
            return x
        x = self.op("Concat", f"past_key_values.{layer}.{kind}", x, axis=2)
        self.presents.append(self._named(x, f"present.{layer}.{kind}"))
        return x

    def repeat(self, x):
        if self.key_heads == self.heads:
            return x
        group = self.heads // self.key_heads
        x = self.op("Expand", self.op("Unsqueeze", x, [2]), [1, 1, group, 1, 1])
        return self.op("Reshape", x, [0, self.heads, -1, self.depth])

    def attend(self, queries, keys, values, layer):
        keys = self.repeat(self.remember(keys, layer, "key"))
        values = self.repeat(self.remember(values, layer, "value"))
        scores = self.op("MatMul", queries, self.op("Transpose", keys, perm=[0, 1, 3, 2]))
        scores = self.op("Add", self.op("Mul", scores, self.depth**-0.5), self.addend)
        mixed = self.op("MatMul", self.op("Softmax", scores, axis=-1), values)
        return self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

    def head(self, x):
        if self.tied:
            return self.op("MatMul", x, self.op("Transpose", self.table))
        return self.op("MatMul", x, self.weights(self.width, self.words))


@dataclass
class Llama(Decoder):
    """RMS norms, rotary positions, grouped heads and a gated MLP."""

    key_heads: int = 2
    turned: int = 0  # How many of a head's values are rotated, if not all.
    interleaved: bool = False

    def linear(self, x, inputs, outputs):
        return self.op("MatMul", x, self.weights(inputs, outputs))

    def norm(self, x, width=None):
        mean = self.op("ReduceMean", self.op("Pow", x, 2.0), axes=[-1])
        inverse = self.op("Reciprocal", self.op("Sqrt", self.op("Add", mean, 1e-5)))
        return self.op("Mul", self.gain(width or self.width), self.op("Mul", x, inverse))

    def angles(self):
        turned = self.turned or self.depth
        rates = 1e4 ** -(np.arange(0, turned, 2, dtype=np.float32) / np.float32(turned))
        rates = np.repeat(rates, 2) if self.interleaved else np.tile(rates, 2)
        places = self.op("Cast", self.places, to=TensorProto.FLOAT)
        return self.op("Mul", self.op("Unsqueeze", places, [1, 3]), rates)

    def rotate(self, whole):
        turned = self.turned or self.depth
        x = self.part(whole, 0, turned) if self.turned else whole
        if self.interleaved:
            first, second = (self.op("Unsqueeze", self.part(x, i, LAST, 2), [-1]) for i in (0, 1))
        else:
            first, second = self.part(x, 0, turned // 2), self.part(x, turned // 2, LAST)
        other = self.op("Concat", self.op("Neg", second), first, axis=-1)
        if self.interleaved:
            other = self.op("Reshape", other, [0, 0, 0, -1])
        angles = self.angles()
        along = self.op("Mul", x, self.op("Cos", angles))
        x = self.op("Add", along, self.op("Mul", other, self.op("Sin", angles)))
        return self.op("Concat", x, self.part(whole, turned, LAST), axis=-1) if self.turned else x

    def attention(self, x, layer):
        queries, keys, values = (
            self.split(self.linear(x, self.width, heads * self.depth))
            for heads in (self.heads, self.key_heads, self.key_heads)
        )
        mixed = self.attend(self.rotate(queries), self.rotate(keys), values, layer)
        return self.linear(mixed, self.width, self.width)

    def mlp(self, x):
        gate, up = (self.linear(x, self.width, 2 * self.width) for _ in range(2))
        gate = self.op("Mul", gate, self.op("Sigmoid", gate))
        return self.linear(self.op("Mul", gate, up), 2 * self.width, self.width)


@dataclass
class Gpt2(Decoder):
    """Layer norms, a table of positions, joined projections with biases, and GELU."""

    table_rows: int = 100

    def linear(self, x, inputs, outputs):
        shape = self.op("Concat", self.op("Shape", x, end=2), [outputs], axis=0)
        x = self.op("Reshape", x, [-1, inputs])
        x = self.op("Gemm", x, self.weights(inputs, outputs), self.net.normal(outputs) / 8)
        return self.op("Reshape", x, shape)

    def norm(self, x):
        offset = self.net.normal(self.width) / 8
        return self.op("LayerNormalization", x, self.gain(self.width), offset)

    def embed(self, x):
        table = self.net.normal(self.table_rows, self.width) / 4
        return self.op("Add", x, self.op("Gather", table, self.places))

    def attention(self, x, layer):
        parts = self.op("Split", self.linear(x, self.width, 3 * self.width), outputs=3, axis=2)
        return self.linear(self.attend(*map(self.split, parts), layer), self.width, self.width)

    def mlp(self, x):
        x = self.linear(x, self.width, 2 * self.width)
        inner = self.op("Add", x, self.op("Mul", self.op("Pow", x, 3.0), 0.044715))
        gate = self.op("Add", self.op("Tanh", self.op("Mul", inner, 0.7978845608)), 1.0)
        x = self.op("Mul", self.op("Mul", x, 0.5), gate)
        return self.linear(x, 2 * self.width, self.width)


class DecoderTest(TestCase):
    def context(self, path, *flags):
        """0 for a model without a cache."""
        found = re.search(r"a context of (\d+) token", octavo("inspect", path, *flags))
        return int(found[1]) if found else 0

    def scores(self, path, samples, *flags):
        """From an array of samples, or from several by name."""
        given, taken = self.folder / "in.npz", self.folder / "out.npy"
        np.savez(given, **samples if isinstance(samples, dict) else {"input_ids": samples})
        octavo("run", path, "--input", given, "--output", taken, *flags)
        return np.load(taken)

    def assert_close(self, found, expected):
        self.assertEqual(found.shape, expected.shape)
        np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5 * np.abs(expected).max())

    def assert_decodes(self, path, tokens, expected, *flags):
        """Whole, and token by token."""
        self.assert_close(self.scores(path, tokens[None], *flags)[0], expected)
        steps = self.scores(path, tokens.T[..., None], "--stream", *flags)
        self.assert_close(steps[:, :, 0].swapaxes(0, 1), expected)
