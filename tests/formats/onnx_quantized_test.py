"""What ONNX Runtime's quantizers write, against ONNX Runtime."""

import itertools
import logging
import unittest

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx_models import (
    Feed,
    Net,
    RefusedError,
    TestCase,
    nodes,
    octavo,
    operators,
    run,
    run_oracle,
    sqnr,
)
from onnxruntime import quantization
from onnxruntime.quantization import QuantType

logging.disable(logging.WARNING)  # The quantizer's advice.


def contrib(net, kind, *operands, **attributes):
    return net.op(kind, *operands, domain="com.microsoft", **attributes)


def nibbles(net, kind, values):
    name = f"c{len(net.constants)}"
    net.constants.append(helper.make_tensor(name, kind, np.shape(values), np.ravel(values)))
    return name


def rounded(net, x, scale, zero):
    return net.op("DequantizeLinear", net.op("QuantizeLinear", x, scale, zero), scale, zero)


def weights(net, *shape, axis=0):
    codes = net.random.integers(-127, 128, shape, np.int8)
    scales = net.random.uniform(1, 2, shape[axis]) * np.sqrt(shape[axis] / codes.size) / 127
    return net.op("DequantizeLinear", codes, scales.astype(np.float32), axis=axis)


def spectrum_front_end(net):
    """A keyword spotter on the waveform."""
    window = np.hanning(64).astype(np.float32)
    frames = net.op("STFT", net.input(1, 800, 1), np.int64(16), window, onesided=1)
    power = net.op("ReduceSum", net.op("Mul", frames, frames), [3], keepdims=0)
    return mel_network(net, power)


def mel_network(net, power):
    bands = np.maximum(1 - np.abs(np.arange(33)[:, None] - np.linspace(1, 31, 16)) / 2, 0)
    mels = net.op("Log", net.op("Add", net.op("MatMul", power, bands.astype(np.float32)), 1.0))
    x = net.op("Mul", net.op("Transpose", mels, perm=[0, 2, 1]), 0.3)
    x = net.op("Relu", net.conv(x, 24, 16, 3))
    return net.op("MatMul", net.op("ReduceMean", x, [2], keepdims=0), net.normal(24, 10))


def gated_blocks(net):
    x = net.input(1, 3, 12, 12)
    for inputs in 3, 16:
        y = net.conv(x, 8, inputs, 3, 3, pads=[1] * 4)
        y = net.op("Mul", y, net.op("Sigmoid", y))
        x = net.op(
            "Concat", y, net.op("Add", y, net.conv(y, 8, 1, 3, 3, group=8, pads=[1] * 4)), axis=1
        )
    x = net.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
    return net.op("Softmax", net.op("Flatten", net.op("GlobalAveragePool", x)))


class Rounding(TestCase):
    def share_of_other_codes(self, net, y, step, same_everywhere=True):
        net.save(self.path, y)
        (found,), (expected,) = run(self.path, net.values), run_oracle(self.path, net.values)
        for backend in ("reference", "small", "gemmlowp") if same_everywhere else ():
            np.testing.assert_array_equal(
                found, run(self.path, net.values, "--backend", backend)[0]
            )
        self.assertLess(np.abs(found - expected).max(), 1.01 * step)
        return np.mean(found != expected)

    def test_each_node_rounds_its_real_result_once(self):
        def other(net):
            return rounded(net, net.input(2, 8, 48, 48), 0.0313, np.uint8(120))

        volume = [2, 8, 4, 24, 24]
        steps = {
            "conv": lambda net, x: net.op("Conv", x, weights(net, 8, 8, 1, 1)),
            "depthwise_conv": lambda net, x: net.op("Conv", x, weights(net, 8, 1, 3, 3), group=8),
            "transpose_conv": lambda net, x: net.op(
                "ConvTranspose", x, weights(net, 8, 8, 2, 2, axis=1)
            ),
            "matmul": lambda net, x: net.op("MatMul", x, other(net)),
            "add": lambda net, x: net.op("Add", x, other(net)),
            "mul": lambda net, x: net.op("Mul", x, other(net)),
            "concat": lambda net, x: net.op("Concat", x, other(net), axis=1),
            "mean": lambda net, x: net.op("ReduceMean", x, [1]),
            "max_pool": lambda net, x: net.op("MaxPool", x, kernel_shape=[2, 2]),
            "leaky_relu": lambda net, x: net.op("LeakyRelu", x, alpha=0.3),
            "hard_swish": lambda net, x: net.op("HardSwish", x),
            "conv 3-D": lambda net, x: net.op(
                "Conv",
                net.op("Reshape", x, volume),
                weights(net, 8, 8, 3, 1, 1),
                pads=[1, 0, 0] * 2,
            ),
        }
        in_float = {
            "average_pool": lambda net, x: net.op("AveragePool", x, kernel_shape=[2, 2]),
            "softmax": lambda net, x: net.op("Softmax", x, axis=1),
        }
        for name, step in (steps | in_float).items():
            with self.subTest(name):
                net, scale = Net(), 0.0037 if name == "softmax" else 0.0871
                x = rounded(net, net.input(2, 8, 48, 48), 0.0297, np.uint8(131))
                y = rounded(net, step(net, x), scale, np.uint8(0 if name == "softmax" else 101))
                self.assertLess(
                    self.share_of_other_codes(net, y, scale, name != "average_pool"), 2e-4
                )
                (kind,) = [n["type"] for n in nodes(self.path) if n["op"] == name.split()[0]]
                self.assertEqual(kind, "int8" if name in steps else "float32")

    def test_halves_of_sums_go_to_even(self):
        net = Net()
        a, b = (rounded(net, net.input(4000), 1 / 32, np.int8(0)) for _ in range(2))
        y = rounded(net, net.op("Add", a, b), 1 / 16, np.int8(0))
        self.assertEqual(self.share_of_other_codes(net, y, 1 / 16), 0)

    def test_a_mean_over_an_open_axis(self):
        net = Net()
        x = rounded(net, net.input(4000, 7, declared=[4000, "steps"]), 0.0297, np.int8(3))
        y = rounded(net, net.op("ReduceMean", x, [1]), 0.0131, np.int8(0))
        self.assertLess(self.share_of_other_codes(net, y, 0.0131), 2e-4)

    def test_codes_of_16_and_of_4_bits(self):
        for zero, scale, integer in [
            (np.uint16(30000), 1e-4, "int16"),
            ((TensorProto.INT4, -1), 0.31, "int8"),
            ((TensorProto.UINT4, 6), 0.31, "int8"),
        ]:
            with self.subTest(zero=zero):
                net = Net(21)
                zero = nibbles(net, *zero) if isinstance(zero, tuple) else zero
                codes = net.op("QuantizeLinear", net.input(8, 500), scale, zero)
                x = net.op("DequantizeLinear", codes, scale, zero)
                y = rounded(net, net.op("Tanh", x), scale / 3, zero)
                self.assertLess(self.share_of_other_codes(net, y, scale / 3), 2e-3)
                self.assertEqual(
                    [n["type"] for n in nodes(self.path) if n["op"] == "tanh"], [integer]
                )

    def test_slopes_on_int16_need_no_table(self):
        net, zero = Net(21), np.int16(0)
        x = rounded(net, net.input(8, 500), 1e-4, zero)
        for kind, options in ("LeakyRelu", {"alpha": 0.5}), ("Relu", {}):
            x = rounded(net, net.op(kind, x, **options), 1e-4, zero)
        self.assertLess(self.share_of_other_codes(net, x, 1e-4), 2e-3)
        self.assertEqual([n["type"] for n in nodes(self.path) if n["op"] == "clip"], ["int16"])
        octavo("convert", self.path, "-o", stored := self.folder / "m.octavo")
        self.assertLess(stored.stat().st_size, 10_000)

    def test_tables_cannot_expand_without_bound(self):
        net = Net(21)
        x, scale, zero = net.input(4), net.name(1e-4), net.name(np.int16(0))
        for _ in range(1100):
            x = net.op(
                "Neg", rounded(net, net.op("Floor", rounded(net, x, scale, zero)), scale, zero)
            )
        with self.assertRaisesRegex(RefusedError, "expands past 256 MiB"):
            nodes(net.save(self.path, x))

    def test_uint16_codes_keep_their_values_in_any_other_use(self):
        net = Net(21)
        codes = net.op("QuantizeLinear", net.input(6, 50), 1e-4, np.uint16(20000))
        moved = net.op("Transpose", codes)
        outputs = (
            net.op("DequantizeLinear", moved, 1e-3, np.uint16(7)),
            net.op("DequantizeLinear", moved, 0.5),
        )
        net.save(self.path, net.op("Cast", codes, to=TensorProto.INT32), *outputs)
        self.assert_matches(self.path, net.values, tolerance=0)


class Models(TestCase):
    def compare(self, net, y, **options):
        """Octavo may be as far from ONNX Runtime's plain mode as its optimized mode is."""
        source = net.save(self.folder / "float.onnx", y)
        onnx.save(onnx.shape_inference.infer_shapes(onnx.load(source)), source)
        samples = np.abs(net.normal(40, *net.values[0].shape)) * np.sign(net.values[0])
        feed = Feed([{"x0": x} for x in samples[:8]])
        quantization.quantize_static(source, self.path, feed, per_channel=True, **options)
        np.save(self.folder / "x.npy", samples[8:])
        octavo(
            "run", self.path, "--input", self.folder / "x.npy", "--output", self.folder / "y.npz"
        )
        found = np.load(self.folder / "y.npz")["output_0"]
        plain, optimized, exact = (
            np.array([run_oracle(path, [x], optimized)[0] for x in samples[8:]])
            for path, optimized in [(self.path, False), (self.path, True), (source, False)]
        )
        # Where the modes agree exactly, a rare code may still fall on the other side of a half.
        least = min(sqnr(plain, optimized), sqnr(exact, plain) + 30)
        self.assertGreaterEqual(sqnr(plain, found), least)

    def test_audio_front_ends_and_gates_follow_onnx_runtime(self):
        def log_mel(net):
            x = net.input(1, 47, 33)
            net.values[0] = np.abs(net.values[0])
            return mel_network(net, x)

        for build, kind in itertools.product(
            (spectrum_front_end, log_mel, gated_blocks), (QuantType.QInt8, QuantType.QUInt8)
        ):
            with self.subTest(build.__name__, kind=kind):
                net = Net(21)
                self.compare(net, build(net), activation_type=kind)

    def test_uint16_layers_run_on_integers_if_they_are_symmetric(self):
        for symmetric, kind in (True, "int16"), (False, "float32"):
            net = Net(21)
            x = net.conv(net.input(1, 3, 12, 12), 8, 3, 3, 3)
            y = net.conv(net.op("Mul", x, net.op("Tanh", x)), 8, 8, 3, 3)
            options = {"ActivationSymmetric": symmetric}
            self.compare(net, y, activation_type=QuantType.QUInt16, extra_options=options)
            self.assertEqual({n["type"] for n in nodes(self.path) if n["op"] == "conv"}, {kind})

    def test_weights_of_4_bits_stay_that_small(self):
        sizes = []
        for kind in QuantType.QInt8, QuantType.QInt4:
            net = Net(21)
            self.compare(net, net.conv(net.input(1, 64, 4, 4), 64, 64, 3, 3), weight_type=kind)
            octavo("convert", self.path, "-o", self.folder / "m.octavo")
            sizes.append((self.folder / "m.octavo").stat().st_size)
        self.assertLess(sizes[1], 0.6 * sizes[0])


class Operators(TestCase):
    def test_integer_products_are_exact_past_float32(self):
        net = Net()
        x = net.op("Add", net.op("Abs", net.input(1, 600, 4, 4)), 9.0)
        codes, scale, zero = net.op("DynamicQuantizeLinear", net.op("Neg", x), outputs=3)
        heavy = net.random.integers(200, 256, (3, 600, 3, 3), np.uint8)
        sums = net.op("ConvInteger", codes, heavy, zero, np.uint8(3), pads=[1] * 4)
        rows = net.op("Reshape", codes, [2, 4800])
        products = net.op(
            "MatMulInteger", rows, heavy.reshape(-1, 3)[:4800], zero, np.uint8([1, 2, 3])
        )
        net.save(self.path, codes, scale, zero, sums, products)
        self.assert_matches(self.path, net.values, tolerance=0)
        self.assertGreater(np.abs(run(self.path, net.values)[3]).min(), 2**24)

    def test_an_input_of_zeros_gets_a_scale(self):
        net = Net()
        net.save(self.path, *net.op("DynamicQuantizeLinear", net.input(5), outputs=3))
        self.assert_matches(self.path, [np.zeros(5, np.float32)], tolerance=0)

    def test_weights_in_blocks(self):
        for bits, zeros in itertools.product((2, 4, 8), (None, "packed", "float")):
            if zeros == "float" and bits != 4:  # ONNX Runtime has no kernel for them.
                continue
            with self.subTest(bits=bits, zeros=zeros):
                net = Net()
                codes = net.random.integers(0, 256, (6, 3, 2 * bits), np.uint8)
                given = {None: "", "float": net.normal(6, 3) + 8}.get(zeros)
                if zeros == "packed":
                    given = net.random.integers(0, 256, (6, -(-3 * bits // 8)), np.uint8)
                operands = (
                    net.input(2, 5, 40),
                    codes,
                    net.normal(6, 3) / 2**bits,
                    given,
                    "",
                    net.normal(6),
                )
                self.check(
                    net, contrib(net, "MatMulNBits", *operands, K=40, N=6, bits=bits, block_size=16)
                )

    def test_a_table_in_blocks(self):
        for kind, low in (TensorProto.INT4, -8), (TensorProto.UINT4, 0):
            net = Net(21)
            table = nibbles(net, kind, net.random.integers(low, low + 16, (5, 32)))
            zeros = nibbles(net, kind, net.random.integers(low, low + 16, (5, 2)))
            ids = net.op("ArgMax", net.input(7, 5), axis=1, keepdims=0)
            operands = table, ids, net.normal(5, 2)
            self.check(
                net,
                contrib(net, "GatherBlockQuantized", *operands, block_size=16),
                contrib(net, "GatherBlockQuantized", *operands, zeros, block_size=16),
            )

    def test_fused_dynamic_products(self):
        net = Net()
        x, codes = net.input(3, 32), net.random.integers(-64, 64, (32, 6), np.int8)
        scales, bias = np.abs(net.normal(6)) / 64, net.normal(6)
        rounded_x, scale, zero = net.op("DynamicQuantizeLinear", x, outputs=3)
        self.check(
            net,
            contrib(net, "MatMulIntegerToFloat", rounded_x, codes, scale, scales, zero, "", bias),
        )
        net.save(self.path, contrib(net, "DynamicQuantizeMatMul", x, codes, scales, "", bias))
        (found,) = run(self.path, net.values)
        np.testing.assert_allclose(found, net.values[0] @ (codes * scales) + bias, atol=1e-5)

    def test_dynamic_recurrence_and_attention(self):
        def lstm(net):
            parameters = net.normal(2, 32, 6) / 3, net.normal(2, 32, 8) / 3, net.normal(2, 64) / 3
            options = {"hidden_size": 8, "direction": "bidirectional"}
            return net.op("LSTM", net.input(5, 2, 6), *parameters, **options)

        def attention(net):
            parameters = net.normal(16, 48) / 4, net.normal(48)
            return contrib(net, "Attention", net.input(2, 5, 16), *parameters, num_heads=2)

        for (build, written), per_channel in itertools.product(
            [(lstm, "DynamicQuantizeLSTM"), (attention, "QAttention")], (False, True)
        ):
            with self.subTest(written, per_channel=per_channel):
                net = Net()
                source = net.save(self.folder / "float.onnx", build(net))
                model = onnx.load(source)
                model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
                quantization.quantize_dynamic(
                    model, self.path, per_channel=per_channel, reduce_range=True
                )
                self.assertIn(written, [node.op_type for node in onnx.load(self.path).graph.node])
                self.assertGreater(
                    sqnr(run_oracle(self.path, net.values)[0], run(self.path, net.values)[0]), 38
                )

    def test_selection_and_channels_last(self):
        net = Net()
        x, formats = net.input(1, 6, 6, 4), (0.03, np.uint8(120))
        codes = net.op("QuantizeLinear", x, *formats)
        finer = net.op("QuantizeLinear", net.op("Neg", x), 0.0171, np.uint8(99))
        result = 0.0213, np.uint8(101)
        kernel = net.random.integers(0, 256, (5, 4, 3, 3), np.uint8), 0.001, np.uint8(128)
        negative = net.op("Less", x, 0.3)
        pooled = codes, *formats, *result
        net.save(
            self.path,
            contrib(
                net, "QLinearWhere", negative, codes, *formats, finer, 0.0171, np.uint8(99), *result
            ),
            contrib(net, "QLinearConv", codes, *formats, *kernel, *result, channels_last=1),
            contrib(net, "QLinearAveragePool", *pooled, kernel_shape=[3, 2], channels_last=1),
            contrib(net, "QLinearGlobalAveragePool", *pooled, channels_last=1),
        )
        self.assert_matches(self.path, net.values, tolerance=0)
        self.assertNotIn("transpose", operators(self.path))


if __name__ == "__main__":
    unittest.main()
