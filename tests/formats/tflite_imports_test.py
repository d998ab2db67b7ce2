"""Custom operators, and the habits of older converters, against LiteRT or the plain formula."""

import struct
import unittest

import numpy as np
from command import CommandTest
from flatbuffers import flexbuffers
from tflite_models import RESOLVERS, Tflite, make, run_litert

RANDOM = np.random.default_rng(0)
SAME, VALID = 1, 2  # As MediaPipe's options number them.


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def codes(*shape, dtype=np.uint8):
    return RANDOM.integers(0, 256, shape, np.uint8).view(dtype)


def pool_options(padding, stride, window):
    return struct.pack("<10i", padding, stride, stride, window, window, *[0] * 5)


def sample(image, x, y):
    """Bilinear, with zeros all around."""
    shares = [
        np.maximum(1 - np.abs(at[..., None] - np.arange(n)), 0)
        for at, n in ((y, image.shape[0]), (x, image.shape[1]))
    ]
    return np.einsum("...h,...w,hwc->...c", *shares, image)


class ImportsTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "m.tflite"

    def assert_gives(self, inputs, expected, tolerance=1e-5):
        """So does its export, which needs no custom operator but the detection."""
        self.octavo("convert", self.path, "-o", "again.tflite")
        ours = [y[0] for y in self.run_model(self.path, [x[None] for x in inputs])]
        for found in (
            ours,
            run_litert(
                self.folder / "again.tflite", inputs, RESOLVERS.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            ),
        ):
            for a, b in zip(found, expected, strict=True):
                self.assertEqual(a.shape, b.shape)
                np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * max(1, np.abs(b).max()))

    def test_detection_as_the_first_converter_wrote_it(self):
        options = {"num_classes": 3, "max_detections": 6, "max_classes_per_detection": 1}
        options |= {
            "nms_score_threshold": 1e-8,
            "nms_iou_threshold": 0.6,
            "_output_quantized": True,
        }
        options |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
        scores = RANDOM.permutation(256)[:200].astype(np.uint8).reshape(1, 50, 4)  # No ties.
        inputs = [codes(1, 50, 4), scores]
        for result in ({"dtype": "uint8"}, {"dtype": "uint8", "scale": 0.5}, {}):
            net = Tflite()
            operands = [
                net.input((1, 50, 4), "uint8", 0.03, 140),
                net.input((1, 50, 4), "uint8", 1 / 256),
                net.constant(codes(50, 4), 0.004),
            ]
            outputs = [net.tensor((), **result) for _ in range(4)]
            net.op(
                "TFLite_Detection_PostProcess",
                operands,
                *outputs,
                options=flexbuffers.Dumps(options),
            )
            expected = run_litert(net.save(self.path, *outputs), inputs)
            self.assertEqual(expected[3], 6)
            self.assert_gives(inputs, expected)

    def test_hybrid_transposed_convolution(self):
        x, weights, bias = normal(1, 4, 5, 6), codes(8, 3, 3, 6, dtype=np.int8), normal(8)

        def save(filter_of):
            net = Tflite()
            size = net.constant(np.array([1, 8, 10, 8], np.int32))
            operands = [size, filter_of(net), net.input(x.shape), net.constant(bias)]
            options = make("TransposeConvOptions", strideW=2, strideH=2)
            return net.save(
                self.path,
                net.op(
                    "TRANSPOSE_CONV",
                    operands,
                    net.tensor((1, 8, 10, 8)),
                    options=options,
                    version=3,
                ),
            )

        scales = RANDOM.uniform(0.001, 0.01, 8).astype(np.float32)
        for name, stored, own, axis, real in (
            ("one scale", weights, scales[0], 0, weights * scales[0]),
            ("by output", weights, scales, 0, (weights.T * scales).T),
            ("by output, with the wrong axis", weights, scales, 3, (weights.T * scales).T),
            ("by input", weights, scales[:6], 3, weights * scales[:6]),
            ("signed, but called uint8", weights.view(np.uint8), scales[0], 0, weights * scales[0]),
        ):
            with self.subTest(name):
                expected = run_litert(save(lambda net, real=real: net.constant(real)), [x])
                save(lambda net, a=(stored, own), axis=axis: net.constant(*a, axis=axis))
                self.assert_gives([x], expected)

    def test_transposed_convolution_with_bias(self):
        # XNNPACK has this operator.
        for padding, taps, shape in (
            (SAME, 2, (1, 10, 12, 3)),
            (SAME, 4, (1, 10, 12, 3)),
            (VALID, 3, (1, 11, 13, 3)),
        ):
            net, x = Tflite(), normal(1, 5, 6, 4)
            operands = [
                net.input(x.shape),
                net.constant(normal(3, taps, taps, 4)),
                net.constant(normal(3)),
            ]
            y = net.op(
                "Convolution2DTransposeBias",
                operands,
                net.tensor(shape),
                options=struct.pack("<3i", padding, 2, 2),
            )
            self.assert_gives([x], run_litert(net.save(self.path, y), [x]))

    def test_pooling_with_argmax_and_unpooling(self):
        for height, width in ((6, 8), (5, 7)):
            net, x = Tflite(), np.round(normal(2, height, width, 3))  # With ties.
            options, small = pool_options(SAME, 2, 2), (2, 3, 4, 3)
            pooled = net.op(
                "MaxPoolingWithArgmax2D",
                [net.input(x.shape)],
                net.tensor(small),
                net.tensor(small),
                options=options,
            )
            y = net.op("MaxUnpooling2D", list(pooled), net.tensor((2, 6, 8, 3)), options=options)
            net.save(self.path, *pooled, y)
            padded = np.pad(
                x, [(0, 0), (0, 6 - height), (0, 8 - width), (0, 0)], constant_values=-99
            )
            windows = (
                padded.reshape(2, 3, 2, 4, 2, 3).transpose(0, 1, 3, 5, 2, 4).reshape(*small, 4)
            )
            kept = windows * (np.arange(4) == windows.argmax(-1)[..., None])
            spread = kept.reshape(*small, 2, 2).transpose(0, 1, 4, 2, 5, 3).reshape(2, 6, 8, 3)
            self.assert_gives([x], [windows.max(-1), windows.argmax(-1) + 0.1, spread])

    def test_resampler(self):
        for shape in ((2, 5, 6, 3), (1, 1, 9, 2)):
            net, image = Tflite(), normal(*shape)
            warp = RANDOM.uniform(-1.5, [shape[2] + 0.5, shape[1] + 0.5], (*shape[:3], 2)).astype(
                np.float32
            )
            net.save(
                self.path,
                net.op("Resampler", [net.input(shape), net.input(warp.shape)], net.tensor(shape)),
            )
            expected = [
                sample(a, at[..., 0], at[..., 1]) for a, at in zip(image, warp, strict=True)
            ]
            self.assert_gives([image, warp], [np.stack(expected)])

    def test_a_crop_around_landmarks(self):
        net, subset, size = Tflite(), [0, 2, 3, 5, 6], {"output_width": 6, "output_height": 4}
        image, local = normal(1, 10, 12, 3), normal(1, 5, 3)
        marks = RANDOM.uniform(0, 10, (1, 7, 3)).astype(np.float32)
        options = {"left_rotation_idx": 1, "right_rotation_idx": 4, "subset_idxs": subset}
        options |= {"target_rotation_radians": 0.4, "scale_x": 1.5, "scale_y": 1.2, **size}

        def op(name, inputs, shape, options):
            return net.op(
                name, inputs, net.tensor(shape), options=flexbuffers.Dumps(options), version=2
            )

        matrix = op("Landmarks2TransformMatrix", [net.input(marks.shape)], (1, 4, 4), options)
        crop = op("TransformTensorBilinear", [net.input(image.shape), matrix], (1, 4, 6, 3), size)
        net.save(
            self.path,
            matrix,
            crop,
            op("TransformLandmarks", [net.input(local.shape), matrix], local.shape, {}),
        )

        points = marks[0, :, 0] + 1j * marks[0, :, 1]
        turn = np.exp(1j * (np.angle(points[4] - points[1]) - 0.4))
        upright = points[subset] / turn
        middle = complex(*[(v.min() + v.max()) / 2 for v in (upright.real, upright.imag)])

        def to_image(x, y):
            return turn * (
                middle
                + (x / 6 - 0.5) * 1.5 * np.ptp(upright.real)
                + 1j * (y / 4 - 0.5) * 1.2 * np.ptp(upright.imag)
            )

        corner = to_image(0, 0)
        columns = np.array([to_image(1, 0) - corner, to_image(0, 1) - corner, 0, corner])
        at = to_image(*np.meshgrid(np.arange(6) + 0.5, np.arange(4) + 0.5)) - (0.5 + 0.5j)
        inside = (at.real >= 0) & (at.real <= 11) & (at.imag >= 0) & (at.imag <= 9)
        self.assertTrue(0 < inside.sum() < inside.size)
        moved = to_image(local[..., 0], local[..., 1])
        expected = [
            np.stack([columns.real, columns.imag, *np.eye(4)[2:]])[None],
            (sample(image[0], at.real, at.imag) * inside[..., None])[None],
            np.stack([moved.real, moved.imag, local[..., 2]], -1),
        ]
        self.assert_gives([marks, image, local], expected)

    def test_bad_options_are_named(self):
        for name, options, message in (
            ("MaxUnpooling2D", b"\1\0\0\0", "its options have 4 bytes"),
            ("MaxUnpooling2D", pool_options(SAME, 1, 2), "strides must equal its window"),
            ("MaxUnpooling2D", pool_options(0, 2, 2), "neither SAME nor VALID"),
            ("TransformTensorBilinear", b"\xff\xff\xff", "its options are damaged"),
            (
                "TransformTensorBilinear",
                flexbuffers.Dumps({"output_height": -1}),
                "'output_height' has the value -1",
            ),
        ):
            net = Tflite()
            inputs = [net.input((1, 2, 2, 4)), net.input((1, 2, 2, 4))]
            net.save(self.path, net.op(name, inputs, net.tensor(()), options=options, version=2))
            self.refused(message, "inspect", self.path)

    def test_all_unsupported_operators_are_listed_at_once(self):
        net = Tflite()
        x = net.op("UNIQUE", [net.input((4,))], net.tensor((4,)))
        y = net.op("TransformLandmarks", [net.op("Mine", [x], net.tensor((4,)))], net.tensor((4,)))
        net.op("RFFT2D", [], 0)
        net.model.subgraphs.append(make("SubGraph", operators=[net.graph.operators.pop()]))
        self.refused(
            "RFFT2D (1 node), UNIQUE (1 node), custom operator 'Mine' (1 node), "
            "custom operator 'TransformLandmarks' in version 1 (1 node)",
            "inspect",
            net.save(self.path, y),
        )


if __name__ == "__main__":
    unittest.main()
