"""Volumes, dilated pools and sampling at computed positions, against ONNX Runtime."""

import itertools
import json
import unittest

import numpy as np
from onnx_models import Net, RefusedError, TestCase, nodes, octavo, operators, run, run_oracle, sqnr

OPEN_VOLUME = [2, 4, "depth", "height", "width"]


class Volumes(TestCase):
    def check_at_two_sizes(self, net, *outputs):
        found = self.check(net, *outputs)
        self.assert_matches(self.path, [net.normal(2, 4, 9, 6, 8)])
        return found

    def test_a_convolution_is_one_node(self):
        for groups, options in [
            (1, {"pads": [1, 0, 1, 2, 1, 0]}),
            (2, {"strides": [2, 1, 3], "dilations": [2, 2, 1]}),
            (4, {"auto_pad": "SAME_LOWER", "strides": [2, 2, 1]}),
        ]:
            with self.subTest(groups=groups):
                net = Net()
                x = net.input(2, 4, 6, 5, 7, declared=OPEN_VOLUME)
                y = net.conv(x, 8, 4 // groups, 3, 2, 3, group=groups, **options)
                self.assertEqual(self.check_at_two_sizes(net, y).count("conv"), 1)

    def test_transposed_convolutions(self):
        for groups, options in [
            (1, {"strides": [2, 2, 2]}),
            (2, {"strides": [3, 1, 2], "pads": [1, 0, 1, 2, 1, 0], "output_padding": [2, 0, 1]}),
            (1, {"strides": [2, 1, 1], "dilations": [2, 1, 1], "pads": [5, 0, 0, 0, 0, 0]}),
        ]:
            with self.subTest(**options):
                net = Net()
                x = net.input(2, 4, 3, 5, 4, declared=OPEN_VOLUME)
                weights = net.normal(4, 6 // groups, 3, 2, 3), net.normal(6)
                self.check_at_two_sizes(
                    net, net.op("ConvTranspose", x, *weights, group=groups, **options)
                )

    def test_pools(self):
        for dilations, ceil in itertools.product(([1, 1, 1], [2, 1, 2]), (0, 1)):
            with self.subTest(dilations=dilations, ceil=ceil):
                net = Net(19)
                x = net.input(2, 4, 8, 5, 7, declared=OPEN_VOLUME)
                window = {"kernel_shape": [3, 2, 2], "strides": [2, 2, 3], "dilations": dilations}
                window |= {"pads": [1, 0, 1, 1, 1, 0], "ceil_mode": ceil}
                self.check_at_two_sizes(
                    net,
                    *net.op("MaxPool", x, outputs=2, **window),
                    net.op("AveragePool", x, **window),
                    net.op("AveragePool", x, count_include_pad=1, **window),
                    net.op("LpPool", x, p=3, **window),
                    net.op("GlobalLpPool", x),
                )

    def test_resizes(self):
        net = Net()
        x = net.input(2, 4, 3, 5, 4, declared=OPEN_VOLUME)
        self.check_at_two_sizes(
            net,
            net.op("Resize", x, "", np.float32([1, 1, 2, 2, 3])),
            net.op("Resize", x, "", np.float32([1, 1, 2, 1, 2]), mode="linear"),
            net.op("Resize", x, "", np.float32([1, 2, 1, 1, 1])),
        )

    def test_an_open_batch_stays_a_batch(self):
        net = Net(20)
        x = net.conv(net.input(1, 2, 4, 5, 5, declared=["batch", 2, 4, 5, 5]), 3, 2, 2, 2, 2)
        x = net.op("MaxPool", x, kernel_shape=[2, 2, 2])
        grid = net.input(1, 2, 2, 2, 3, declared=["batch", 2, 2, 2, 3])
        net.save(self.path, net.op("GridSample", x, grid))
        inputs = [net.normal(3, 2, 4, 5, 5), net.normal(3, 2, 2, 2, 3)]
        np.savez(self.folder / "x.npz", x0=inputs[0], x1=inputs[1])
        octavo(
            "run", self.path, "--input", self.folder / "x.npz", "--output", self.folder / "y.npz"
        )
        found = np.load(self.folder / "y.npz")["output_0"]
        np.testing.assert_allclose(found[:, 0], run_oracle(self.path, inputs)[0], atol=1e-5)

    def test_unpooling_takes_the_first_of_equal_maxima(self):
        net = Net()
        x = net.op("Round", net.input(2, 3, 6, 8))
        window = {"kernel_shape": [2, 2], "strides": [2, 2]}
        self.check(net, net.op("MaxUnpool", *net.op("MaxPool", x, outputs=2, **window), **window))

    def test_a_small_network_quantizes(self):
        net = Net()
        x = net.op("Relu", net.conv(net.input(1, 2, 6, 8, 8), 8, 2, 3, 3, 3, pads=[1] * 6))
        x = net.op("MaxPool", x, kernel_shape=[2] * 3, strides=[2] * 3)
        x = net.op("ConvTranspose", x, net.normal(8, 4, 2, 2, 2) / 3, strides=[2] * 3)
        found = self.check(net, net.conv(net.op("Relu", x), 3, 4, 3, 3, 3))
        self.assertEqual(found.count("transpose"), 2)
        samples, model = self.folder / "x.npy", self.folder / "m.octavo"
        np.save(samples, net.normal(32, 2, 6, 8, 8))
        octavo("quantize", self.path, "--calibration", samples, "-o", model)
        types = [node["type"] for node in nodes(model) if "conv" in node["op"]]
        self.assertNotIn("float32", types)
        self.assertGreater(
            sqnr(run_oracle(self.path, net.values)[0], run(model, net.values)[0]), 25
        )


class Sampling(TestCase):
    def test_grids_reach_outside_the_image(self):
        paddings = ("zeros", "border", "reflection")
        for image, modes in [((5, 7), ("linear", "nearest", "cubic")), ((3, 1, 4), ("linear",))]:
            net = Net(20)
            x = net.input(2, 3, *image, declared=[2, 3, *"abc"[: len(image)]])
            grid = net.input(2, *image[::-1], len(image))
            outputs = [
                net.op(
                    "GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=corners
                )
                for mode, padding, corners in itertools.product(modes, paddings, (0, 1))
                if not (corners and padding == "reflection" and 1 in image)  # It divides by zero.
            ]
            self.check(net, *outputs)

    def test_a_spatial_transformer_quantizes(self):
        net = Net(20)
        x = net.op("AveragePool", net.input(1, 2, 40, 40), kernel_shape=[9, 9])
        features = net.op("Flatten", net.op("GlobalAveragePool", net.conv(x, 8, 2, 3, 3)))
        shifts = net.op("Reshape", net.op("MatMul", features, net.normal(8, 6) / 50), [1, 2, 3])
        matrices = net.op("Add", shifts, np.eye(2, 3, dtype=np.float32))
        warped = net.op("GridSample", x, net.op("AffineGrid", matrices, [1, 2, 24, 24]))
        self.check(net, net.op("Conv", warped, net.normal(16, 2, 3, 3)))
        samples, model = self.folder / "x.npy", self.folder / "m.octavo"
        np.save(samples, net.normal(32, 2, 40, 40))
        report = octavo("quantize", self.path, "--calibration", samples, "-o", model, "--json")
        self.assertTrue(json.loads(report)["passed"])
        self.assertGreater(
            sqnr(run_oracle(self.path, net.values)[0], run(model, net.values)[0]), 20
        )

    def test_boxes_of_any_size_and_place(self):
        net = Net()
        x = net.input(2, 3, 9, 12)
        corners = net.op("Mul", net.input(1, 40, 2, declared=[1, "boxes", 2]), 12.0)
        sizes = net.op("Exp", net.op("Mul", net.input(1, 40, 2, declared=[1, "boxes", 2]), 2.0))
        boxes = net.op("Concat", corners, net.op("Add", corners, sizes), axis=2)
        boxes = net.op("Squeeze", boxes, [0])
        images = net.op("Less", net.input(1, 40, declared=[1, "boxes"]), 0.0)
        images = net.op("Squeeze", net.op("Cast", images, to=7), [0])
        common = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
        outputs = [
            net.op(
                *("RoiAlign", x, boxes, images),
                **{"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": origin},
                **common,
            )
            for mode, ratio in [("avg", 0), ("avg", 2), ("max", 3)]
            for origin in ("half_pixel", "output_half_pixel")
        ]
        self.check(net, *outputs)
        net.save(self.path, net.op("RoiAlign", x, boxes, images, mode="max"))
        with self.assertRaisesRegex(RefusedError, "without a sampling_ratio"):
            operators(self.path)

    def test_constant_boxes_cannot_expand_without_bound(self):
        net = Net()
        operands = net.input(1, 1, 4, 4), net.normal(1, 4), [0]
        net.save(self.path, net.op("RoiAlign", *operands, sampling_ratio=16_000_000))
        with self.assertRaisesRegex(RefusedError, "expands past 256 MiB"):
            operators(self.path)

    def test_a_deformable_convolution(self):
        net = Net(19)
        x, offsets, mask = net.input(2, 6, 7, 8), net.input(2, 36, 4, 7), net.input(2, 18, 4, 7)
        window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
        operands = x, net.normal(4, 3, 3, 2), offsets, net.normal(4), mask
        self.check(net, net.op("DeformConv", *operands, group=2, offset_group=3, **window))

    def test_blocks_that_leave_the_last_pixels_uncovered(self):
        net = Net()
        window = {"strides": [3, 2], "pads": [1, 0, 0, 1]}
        self.check(net, net.op("Col2Im", net.input(2, 12, 9), [8, 7], [2, 3], **window))


if __name__ == "__main__":
    unittest.main()
