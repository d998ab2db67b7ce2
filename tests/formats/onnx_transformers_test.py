"""The operators of transformers against ONNX Runtime, with the batch and the length open."""

import itertools
import unittest

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from onnx import helper
from onnx_models import Net, RefusedError, TestCase, octavo, operators, run_oracle

TOKENS = ("batch", "length")
EXTENTS = ({"batch": 1, "length": 3, "other": 11}, {"batch": 2, "length": 9, "other": 4})


class OpenNet(Net):
    """Its inputs name their open axes, and have values for any extents."""

    def __init__(self, opset=23):
        super().__init__(opset)
        self.makers = []

    def open(self, *declared, dtype=np.float32, make=None):
        """`make` takes the shape and the extents. Without it, values are normally distributed."""
        name, code = f"x{len(self.inputs)}", helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, code, declared))
        self.makers.append((declared, dtype, make or (lambda shape, _: self.normal(*shape))))
        return name

    def integers(self, end, *declared, dtype=np.int32):
        return self.open(
            *declared, dtype=dtype, make=lambda shape, _: self.random.integers(0, end, shape)
        )

    def padding(self, *declared, dtype=np.int32):
        """A mask whose last axis ends in zeros, with more of them in each later sample."""

        def make(shape, _):
            ends = shape[-1] - 1 - np.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1))
            return np.broadcast_to(np.arange(shape[-1]) < ends, shape)

        return self.open(*declared, dtype=dtype, make=make)

    def fused(self, kind, *operands, **attributes):
        return self.op(kind, *operands, domain="com.microsoft", **attributes)

    def sample(self, extents):
        return [
            make([extents.get(axis, axis) for axis in declared], extents).astype(dtype)
            for declared, dtype, make in self.makers
        ]


class OpenTest(TestCase):
    def check(self, net, *outputs):
        """Converts once, and compares at each of the extents. Gives the operators."""
        converted = self.path.with_suffix(".octavo")
        octavo("convert", net.save(self.path, *outputs), "-o", converted)
        for extents in EXTENTS:
            inputs = net.sample(extents)
            shapes = [f"x{i}={'x'.join(map(str, x.shape))}" for i, x in enumerate(inputs)]
            flags = [f"--input-shape={shape}" for shape in shapes if extents["batch"] > 1]
            self.assert_matches(self.path, inputs, *flags, converted=converted)
        return operators(converted)

    def assert_refused(self, message, net, *outputs):
        with self.assertRaisesRegex(RefusedError, message):
            operators(net.save(self.path, *outputs))


class CumulativeSums(OpenTest):
    def test_each_type_and_direction(self):
        net = OpenNet()
        inputs = [net.open(*TOKENS, 3)]
        inputs += [net.integers(99, *TOKENS, 3, dtype=dtype) for dtype in (np.int32, np.int64)]
        sums = [
            net.op("CumSum", x, axis, exclusive=exclusive, reverse=reverse)
            for x, axis, exclusive, reverse in itertools.product(inputs, (1, -1), (0, 1), (0, 1))
        ]
        self.assertEqual(set(self.check(net, *sums)), {"cumulative_sum"})

    def test_an_export_runs_in_litert_and_is_read_back(self):
        for exclusive, reverse in (0, 1), (1, 0):
            net = OpenNet()
            y = net.op("CumSum", net.open(2, 5, 3), 1, exclusive=exclusive, reverse=reverse)
            exported = self.path.with_suffix(".tflite")
            octavo("convert", net.save(self.path, y), "-o", exported)
            inputs = net.sample({})
            self.assert_matches(self.path, inputs, converted=exported)
            lite = Interpreter(str(exported))
            lite.allocate_tensors()
            lite.set_tensor(lite.get_input_details()[0]["index"], inputs[0])
            lite.invoke()
            found = lite.get_tensor(lite.get_output_details()[0]["index"])
            np.testing.assert_allclose(found, run_oracle(self.path, inputs)[0], atol=1e-5)


class Einsums(OpenTest):
    EQUATIONS = (
        ("bqhd,bkhd->bhqk", (*TOKENS, 2, 4), ("batch", "other", 2, 4)),
        ("bhqk, bkhd -> bqhd", ("batch", 2, "length", "other"), ("batch", "other", 2, 4)),
        ("bhld,lrd->bhlr", ("batch", 2, "length", 4), ("length", "other", 4)),
        ("...ij,...jk", (*TOKENS, 3, 4), (1, "length", 4, 5)),
        ("...ij,...jk->...ki", (*TOKENS, 3, 4), ("batch", 1, 4, 5)),
        ("bt,d->btd", TOKENS, (5,)),
        ("btd,btd->bt", (*TOKENS, 4), (*TOKENS, 4)),
        ("bti,ij,bsj->bts", (*TOKENS, 3), (3, 4), ("batch", "other", 4)),
        ("btij,k->bi", (*TOKENS, 2, 3), (4,)),
        ("b...d->bd...", (*TOKENS, 2, 3)),
        ("btii->bit", (*TOKENS, 3, 3)),
        ("iji", (3, 2, 3)),
        ("ba", (2, 3)),
        ("i,i", (5,), (5,)),
    )

    def test_equations(self):
        for equation, *shapes in self.EQUATIONS:
            with self.subTest(equation):
                net = OpenNet()
                inputs = [net.open(*shape) for shape in shapes]
                self.check(net, net.op("Einsum", *inputs, equation=equation))

    def test_weights_on_either_side_make_a_layer(self):
        net = OpenNet()
        heads = net.op(
            "Einsum", net.open(*TOKENS, 6), net.normal(6, 2, 4), equation="btd,dhf->bthf"
        )
        y = net.op("Einsum", net.normal(5, 2, 4), heads, equation="dhf,bthf->btd")
        self.assertEqual(self.check(net, y).count("fully_connected"), 2)

    def test_bad_equations_are_refused(self):
        for equation, message in [
            ("ij->i", "not for 2 inputs"),
            ("ij,jkl->i", "rank 2"),
            ("ij,ij->i", "extents 2 and 3"),
            ("ij,jk->ii", "repeats or invents"),
            ("ij,jk->z", "repeats or invents"),
            ("i.j,jk", "not a list of axes"),
        ]:
            net = OpenNet()
            y = net.op("Einsum", net.open(2, 3), net.open(3, 4), equation=equation)
            self.assert_refused(message, net, y)


class Resizes(OpenTest):
    MAPPINGS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    FILTERS = (("cubic", 0), ("cubic", 1), ("linear", 1))

    def test_each_filter_between_open_and_fixed_sizes(self):
        for (mode, antialias), outside in itertools.product(self.FILTERS, (0, 1)):
            with self.subTest(mode=mode, antialias=antialias, exclude_outside=outside):
                net = OpenNet()
                x = net.open("batch", 2, "length", "other")
                settings = {"mode": mode, "antialias": antialias, "exclude_outside": outside}
                fixed = [
                    net.op(
                        "Resize",
                        *(x, "", "", [6, 5]),
                        axes=[2, 3],
                        coordinate_transformation_mode=mapping,
                        **settings,
                    )
                    for mapping in self.MAPPINGS
                ]
                shape = net.op("Shape", x)
                back = net.op("Resize", fixed[0], "", "", shape, cubic_coeff_a=-0.5, **settings)
                scaled = net.op("Resize", x, "", np.float32([1, 1, 1.5, 0.75]), **settings)
                self.check(net, *fixed, back, scaled)

    def test_embeddings_of_positions_fold(self):
        for antialias in 0, 1:
            net = OpenNet()
            table = net.normal(1, 8, 37, 37)
            table = net.op(
                "Resize", table, "", "", [1, 8, 16, 16], mode="cubic", antialias=antialias
            )
            found = self.check(net, net.op("Add", net.open("batch", 8, 16, 16), table))
            self.assertEqual(found, ["add"])


class Attentions(OpenTest):
    @staticmethod
    def heads(net, keys="length", groups=4):
        query = net.open("batch", 4, "length", 8)
        return query, net.open("batch", groups, keys, 8), net.open("batch", groups, keys, 6)

    def test_it_becomes_one_node(self):
        net = OpenNet()
        found = self.check(net, net.op("Attention", *self.heads(net)))
        self.assertEqual([op for op in found if op not in ("transpose", "reshape")], ["attention"])

    def test_masks(self):
        def rows(values):
            return lambda shape, _: np.broadcast_to(np.resize(values, (shape[-2], 1)), shape)

        square = "batch", 1, "length", "other"
        masks = {
            "none": lambda net: "",
            "padding": lambda net: net.padding(*square, dtype=bool),
            "added": lambda net: net.open("length", "other"),
            "whole rows": lambda net: net.open(*square, dtype=bool, make=rows([1, 0])),
            "infinite rows": lambda net: net.op("Log", net.open(*square, make=rows([1, 0]))),
        }
        for (name, mask), causal in itertools.product(masks.items(), (0, 1)):
            with self.subTest(name, causal=causal):
                net = OpenNet()
                operands = *self.heads(net, "other"), mask(net)
                self.check(net, net.op("Attention", *operands, is_causal=causal))

    def test_grouped_heads_with_a_scale_and_a_cap(self):
        for groups in 1, 2:
            net = OpenNet()
            operands = *self.heads(net, groups=groups), net.open("length", "length")
            self.check(net, net.op("Attention", *operands, scale=0.7, softcap=2.0, is_causal=1))

    def test_joined_heads_and_a_past(self):
        net = OpenNet()
        operands = [net.open(*TOKENS, width) for width in (32, 16, 12)]
        past = net.open("batch", 2, "other", 8), net.open("batch", 2, "other", 6)
        settings = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1}
        self.check(net, *net.op("Attention", *operands, "", *past, outputs=3, **settings))

    def test_what_is_not_supported_is_named(self):
        net = OpenNet()
        outputs = net.op("Attention", *self.heads(net), outputs=4, qk_matmul_output_mode=1)
        self.assert_refused("qk_matmul_output_mode 1 is not supported", net, *outputs)
        net = OpenNet()
        self.assert_refused("cannot form", net, net.op("Attention", *self.heads(net, groups=3)))
        net = OpenNet()
        y = net.op("Attention", *self.heads(net), left_window_size=2)
        self.assert_refused("left_window_size 2", net, y)

    def test_rotary_embeddings(self):
        for interleaved, turned, flat in itertools.product((0, 1), (8, 4), (False, True)):
            with self.subTest(interleaved=interleaved, turned=turned, flat=flat):
                net = OpenNet()
                x = net.open(*TOKENS, 24) if flat else net.open("batch", 3, "length", 8)
                tables = net.normal(20, turned // 2), net.normal(20, turned // 2)
                angles = [net.open(*TOKENS, turned // 2) for _ in tables]
                positions = net.integers(20, *TOKENS, dtype=np.int64)
                settings = {"interleaved": interleaved, "rotary_embedding_dim": turned % 8}
                whole = settings if turned == 8 else settings | {"num_heads": 3}
                self.check(
                    net,
                    net.op("RotaryEmbedding", x, *tables, positions, num_heads=3, **settings),
                    net.op("RotaryEmbedding", x, *angles, num_heads=3, **settings),
                    net.fused("RotaryEmbedding", x, positions, *tables, **whole),
                    net.fused("RotaryEmbedding", x, [5], *tables, **whole),
                )


class FusedOperators(OpenTest):
    def test_attention_with_each_kind_of_mask(self):
        def ends(net, *starts):
            mask = net.op("ReduceSum", net.padding(*TOKENS), [1], keepdims=0)
            starts = [net.op("Min", mask, np.int32(start)) for start in starts]
            return net.op("Concat", mask, *starts, axis=0)

        masks = {
            "none": lambda net: "",
            "keys": lambda net: net.padding(*TOKENS),
            "pairs": lambda net: net.integers(2, *TOKENS, "length"),
            "ends": ends,
            "ends and starts": lambda net: ends(net, 1),
        }
        for name, mask in masks.items():
            with self.subTest(name):
                net = OpenNet()
                operands = net.open(*TOKENS, 6), net.normal(6, 28) / 2, net.normal(28), mask(net)
                settings = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 12]}
                bias = net.open(1, 2, "length", "length")
                y = net.fused("Attention", *operands, "", bias, mask_filter_value=-30.0, **settings)
                self.assertEqual(self.check(net, y).count("fully_connected"), 3)

    def test_attention_with_a_past(self):
        net = OpenNet()
        operands = net.open(*TOKENS, 8), net.normal(8, 24) / 2, net.normal(24), ""
        past = net.open(2, "batch", 2, "other", 4)
        settings = {"num_heads": 2, "unidirectional": 1, "scale": 0.3}
        self.check(net, *net.fused("Attention", *operands, past, outputs=2, **settings))

    def test_multi_head_attention(self):
        net = OpenNet()
        query, bias = net.open(*TOKENS, 8), net.normal(28)
        others = net.open("batch", "other", 8), net.open("batch", "other", 12)
        masks = net.padding("batch", "other"), net.open("batch", 1, "length", "other")
        apart = net.open("batch", 2, "other", 4), net.open("batch", 2, "other", 4)
        own = query, net.open(*TOKENS, 8), net.open(*TOKENS, 8), net.normal(24), "", ""
        self.check(
            net,
            net.fused("MultiHeadAttention", query, *others, bias, *masks, num_heads=2),
            net.fused("MultiHeadAttention", query, *apart, net.normal(24), num_heads=2),
            *net.fused(
                "MultiHeadAttention", *own, *apart, num_heads=2, unidirectional=1, outputs=3
            ),
        )

    def test_embeddings(self):
        for segments, positions in (True, False), (False, True):
            net = OpenNet()
            ids = net.integers(30, *TOKENS), net.integers(2, *TOKENS) if segments else ""
            tables = net.normal(30, 8), net.normal(16, 8), net.normal(2, 8) if segments else ""
            rest = net.padding(*TOKENS), net.integers(16, *TOKENS) if positions else ""
            operands = *ids, *tables, net.normal(8), net.normal(8), *rest
            outputs = net.fused("EmbedLayerNormalization", *operands, outputs=3)
            self.assertIn("layer_norm", self.check(net, *outputs))

    def test_normalizations(self):
        net = OpenNet()
        # Small, so that a wrong epsilon shows.
        x, skip = (net.op("Mul", net.open(*TOKENS, 8), 0.003) for _ in range(2))
        gain, offset, bias = net.normal(8), net.normal(8), net.normal(8) / 300
        layer = net.fused("SkipLayerNormalization", x, skip, gain, offset, bias, outputs=4)
        root = net.fused("SkipSimplifiedLayerNormalization", x, skip, gain, bias, outputs=4)
        found = self.check(
            net,
            *layer[::3],
            *root[::3],
            net.fused("SkipLayerNormalization", x, skip, gain, epsilon=1e-4),
            net.op("SimplifiedLayerNormalization", x, gain),
            net.op("RMSNormalization", x, gain),
        )
        self.assertEqual(found.count("layer_norm"), 2)

    def test_activations(self):
        net = OpenNet()
        x, bias = net.open(*TOKENS, 8), net.normal(8)
        outputs = [net.fused(kind, x) for kind in ("Gelu", "FastGelu", "QuickGelu")]
        outputs += [net.fused(kind, x, bias) for kind in ("BiasGelu", "FastGelu")]
        self.check(net, *outputs, net.fused("QuickGelu", x, alpha=0.8))

    def test_matrix_products(self):
        net = OpenNet()
        left, right = net.open(3, 3, 3, 3), net.open(3, 3, 3, 3)
        names = "transA", "transB", "transBatchA", "transBatchB"
        outputs = [
            net.fused("FusedMatMul", left, right, alpha=0.5, **dict(zip(names, flags, strict=True)))
            for flags in itertools.product((0, 1), repeat=4)
        ]
        self.check(net, *outputs, net.fused("FusedMatMul", left, net.normal(5, 3), transB=1))


if __name__ == "__main__":
    unittest.main()
