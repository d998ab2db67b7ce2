"""Half precision, dynamic quantization, Fourier transforms and scikit-learn's operators."""

import unittest

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx_models import Net, TestCase, octavo, operators, run, run_oracle, sqnr
from onnxruntime.quantization import QuantType, quantize_dynamic


def ml(net, kind, *operands, **attributes):
    return net.op(kind, *operands, domain="ai.onnx.ml", **attributes)


class Families(TestCase):
    def test_half_precision_is_computed_in_float32(self):
        values = np.array([[1.5, -2.25], [384, 0.125]], np.float32)
        x = np.array([[1.001, 3]], np.float32)
        for kind in (TensorProto.FLOAT16, TensorProto.BFLOAT16):
            nodes = [
                helper.make_node("MatMul", ["x", "w"], ["sums"]),
                helper.make_node("Cast", ["sums"], ["wide"], to=TensorProto.FLOAT),
                helper.make_node("Cast", ["wide"], ["y"], to=kind),
            ]
            ports = [[helper.make_tensor_value_info(name, kind, [1, 2])] for name in "xy"]
            weights = helper.make_tensor("w", kind, [2, 2], values.ravel())
            graph = helper.make_graph(nodes, "half", *ports, [weights])
            model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
            onnx.save(model, self.path)
            np.testing.assert_allclose(run(self.path, [x])[0], x @ values, rtol=1e-6)

    def test_dynamic_layers_keep_their_weights_and_lose_their_rounding(self):
        net = Net(17)
        x = net.op("Relu", net.conv(net.input(1, 3, 9, 9), 8, 3, 3, 3, strides=[2, 1]))
        x = net.op("MatMul", net.op("Reshape", x, [1, 8, 28]), net.normal(28, 40) / 5)
        source = net.save(self.folder / "float.onnx", net.op("MatMul", x, net.normal(40, 6)))
        (exact,) = run_oracle(source, net.values)
        for per_channel in (False, True):
            quantize_dynamic(
                source, self.path, per_channel=per_channel, weight_type=QuantType.QUInt8
            )
            self.assertIn("ConvInteger", [n.op_type for n in onnx.load(self.path).graph.node])
            (ours,), (theirs,) = run(self.path, net.values), run_oracle(self.path, net.values)
            self.assertGreater(sqnr(theirs, ours), 35)
            self.assertGreater(sqnr(exact, ours), sqnr(exact, theirs))
            self.assertEqual(operators(self.path).count("fully_connected"), 2)

    def test_short_time_transforms_at_any_length(self):
        for parts, onesided, window in [(1, 1, True), (1, 0, False), (2, 0, False)]:
            net = Net()
            x = net.input(2, 75, parts, declared=[2, "samples", parts])
            weights = np.hanning(20).astype(np.float32) if window else ""
            y = net.op("STFT", x, np.int64(7), weights, np.int64(20), onesided=onesided)
            (found,) = run(net.save(self.path, y), net.values)
            signal = net.values[0] @ np.array([1, 1j])[:parts]
            frames = np.lib.stride_tricks.sliding_window_view(signal, 20, axis=1)[:, ::7]
            spectrum = np.fft.fft(frames * (weights if window else 1))[
                ..., : 11 if onesided else 20
            ]
            np.testing.assert_allclose(found @ np.array([1, 1j]), spectrum, atol=2e-5)

    def test_transforms_of_other_lengths(self):
        for length, parts, options in [
            (8, 1, {"onesided": 1}),
            (15, 2, {"inverse": 1}),
            (11, 2, {}),
        ]:
            net = Net()
            y = net.op("DFT", net.input(2, 11, 3, parts), np.int64(length), axis=1, **options)
            (found,) = run(net.save(self.path, y), net.values)
            transform = np.fft.ifft if "inverse" in options else np.fft.fft
            spectrum = transform(net.values[0] @ np.array([1, 1j])[:parts], length, axis=1)
            bins = length // 2 + 1 if "onesided" in options else length
            np.testing.assert_allclose(found @ np.array([1, 1j]), spectrum[:, :bins], atol=1e-5)

    def test_real_signals_from_half_of_their_spectrum(self):
        for length in None, 9, 10, 15:
            net = Net()
            stated = np.int64(length) if length else ""
            y = net.op("DFT", net.input(2, 6, 3, 2), stated, axis=1, inverse=1, onesided=1)
            (found,) = run(net.save(self.path, y), net.values)
            expected = np.fft.irfft(net.values[0] @ np.array([1, 1j]), length, axis=1)
            np.testing.assert_allclose(found, expected[..., None], atol=1e-6)

    def test_bits_of_negative_and_wide_integers(self):
        for kind in np.int8, np.int32, np.int64:
            net, limits = Net(), np.iinfo(kind)
            values = net.random.integers(limits.min, limits.max, 12, kind)
            values[:4] = limits.min, limits.max, -1, 0
            column = net.op(
                "Gather", values[:, None], net.op("ArgMax", net.input(9, 12), axis=1, keepdims=0)
            )
            outputs = [net.op(f"Bitwise{name}", column, values) for name in ("And", "Or", "Xor")]
            net.save(self.path, *outputs)
            for ours, theirs in zip(
                run(self.path, net.values), run_oracle(self.path, net.values), strict=True
            ):
                np.testing.assert_array_equal(ours, theirs)

    def test_scatters_combine_repeated_and_negative_indices(self):
        net = Net()
        x, outputs = net.input(3, 4, 2), []
        places, rows = net.random.integers(-4, 4, (3, 6, 2)), net.random.integers(-3, 3, (2, 7, 2))
        for reduction in "add", "mul", "max", "min":
            outputs += [
                net.op(
                    "ScatterElements", x, places, net.input(3, 6, 2), axis=1, reduction=reduction
                ),
                net.op("ScatterND", x, rows, net.input(2, 7, 2), reduction=reduction),
            ]
        self.check(net, *outputs)

    def test_scalers_and_linear_models(self):
        for norm, transform in [("MAX", "NONE"), ("L1", "LOGISTIC"), ("L2", "SOFTMAX")]:
            net = Net()
            x = net.input(5, 4, declared=["N", 4])
            net.values[0][2] = 0
            unit = ml(net, "Normalizer", x, norm=norm)
            scaled = ml(net, "Scaler", unit, offset=net.normal(4), scale=net.normal(4))
            linear = {"coefficients": net.normal(12), "intercepts": net.normal(3)}
            labels, scores = ml(
                *(net, "LinearClassifier", scaled),
                **{"outputs": 2, "classlabels_ints": [7, 3, 9], "post_transform": transform},
                **linear,
            )
            targets = ml(net, "LinearRegressor", scaled, targets=3, **linear)
            columns = ml(net, "ArrayFeatureExtractor", targets, np.array([[2], [0]]))
            net.save(self.path, unit, labels, scores, columns)
            self.assert_matches(self.path, net.values, "--input-shape", "5x4")

    def test_missing_values_and_categories(self):
        net = Net()
        x = net.input(6, 3)
        holes = net.op("Sqrt", x)
        filled = ml(
            net, "Imputer", holes, imputed_value_floats=[1.5, 2, 3], replaced_value_float=np.nan
        )
        flags = ml(net, "Binarizer", x, threshold=0.25)
        replaced = ml(net, "Imputer", flags, imputed_value_floats=[-4.0])
        categories = ml(net, "OneHotEncoder", net.op("Mul", x, 2.0), cats_int64s=[1, -2, 0])
        self.check(net, filled, replaced, categories)

    def test_rare_functions_near_zero_and_far_from_it(self):
        small = np.float32([0, 1e-30, 1e-8, 1e-4, 0.1, 0.7, 0.99999])
        large = np.float32([1, 1.0000001, 1.001, 2, 80, 1e10, 1e30])
        for name, function, values in [
            ("Asin", np.arcsin, np.r_[small, -small, 1, -1]),
            ("Acos", np.arccos, np.r_[small, -small, 1, -1]),
            ("Atanh", np.arctanh, np.r_[small, -small]),
            ("Asinh", np.arcsinh, np.r_[small, -small, large, -large]),
            ("Acosh", np.arccosh, large),
            ("Cosh", np.cosh, np.r_[small, large[:5], -large[:5]]),
        ]:
            net, x = Net(), values.astype(np.float32)
            (found,) = run(net.save(self.path, net.op(name, net.input(len(x)))), [x])
            np.testing.assert_allclose(found, function(x.astype(float)), rtol=2e-6, err_msg=name)

    def test_a_zip_map_gives_its_scores(self):
        net = Net()
        scores = net.op("Softmax", net.input(1, 3))
        net.save(self.path, ml(net, "ZipMap", scores, classlabels_int64s=[4, 5, 6]))
        model = onnx.shape_inference.infer_shapes(onnx.load(self.path))
        self.assertTrue(model.graph.output[0].type.HasField("sequence_type"))
        onnx.save(model, self.path)
        octavo("convert", self.path, "-o", self.folder / "model.octavo")
        ((expected,),) = run_oracle(self.path, net.values)
        (found,) = run(self.folder / "model.octavo", net.values)
        np.testing.assert_allclose(found[0], list(expected.values()), rtol=1e-5)


if __name__ == "__main__":
    unittest.main()
