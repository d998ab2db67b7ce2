"""Where a resize puts its pixels, and which way halves go."""

import itertools
import json
import math
import unittest
from fractions import Fraction

import numpy as np
from onnx_models import Net, TestCase, octavo, run, run_oracle

HALF = Fraction(1, 2)
POSITIONS = {
    "half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "asymmetric": lambda i, old, new: Fraction(i * old, new),
    "align_corners": lambda i, old, new: Fraction(i * (old - 1), new - 1),
}
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


def backends():
    return [
        entry["name"] for entry in json.loads(octavo("backends", "--json")) if entry["available"]
    ]


class RoundingTest(TestCase):
    def test_an_integer_resize_does_not_drift(self):
        for old, new in ((20, 500), (7, 900), (300, 130)):
            net = Net()
            x = net.input(1, 2, old, old)
            net.save(
                self.path, net.op("Resize", x, "", "", np.array([1, 2, new, new]), mode="linear")
            )
            noise = net.random.uniform(-1, 1, (1, 2, old, old)).astype(np.float32)
            np.save(self.folder / "x.npy", noise)
            (expected,) = run_oracle(self.path, [noise])
            octavo("convert", self.path, "-o", self.folder / "float.tflite")
            for source, (recipe, step) in itertools.product(
                (self.path, self.folder / "float.tflite"), (("int8", 2 / 255), ("int16", 2 / 32767))
            ):
                with self.subTest(source.suffix, old=old, new=new, recipe=recipe):
                    model = self.folder / "m.octavo"
                    flags = ("--calibration", self.folder / "x.npy", "--recipe", recipe)
                    octavo("quantize", source, *flags, "-o", model)
                    (found,) = run(model, [noise])
                    # Only the rounding of the input and of the output is left.
                    self.assertLess(np.mean((found - expected) ** 2), 2 * step**2 / 12)
                    np.testing.assert_array_equal(
                        found, run(model, [noise], "--backend=reference")[0]
                    )

    def test_nearest_neighbours_are_those_of_the_specification(self):
        sizes = list(itertools.product((2, 6, 14, 20, 26), (3, 7, 11, 22, 41, 46)))
        for (mode, position), (rule, rounding) in itertools.product(
            POSITIONS.items(), ROUNDINGS.items()
        ):
            net, outputs = Net(), []
            for old, new in sizes:
                options = {"coordinate_transformation_mode": mode, "nearest_mode": rule}
                x = net.input(1, 1, 1, old)
                outputs.append(net.op("Resize", x, "", "", np.array([1, 1, 1, new]), **options))
            ramps = [np.arange(old, dtype=np.float32) for old, _ in sizes]
            for (old, new), found in zip(
                sizes, run(net.save(self.path, *outputs), ramps), strict=True
            ):
                expected = np.clip(
                    [rounding(position(i, old, new)) for i in range(new)], 0, old - 1
                )
                np.testing.assert_array_equal(found.ravel(), expected, f"{mode} {rule} {old} {new}")

    def test_quantize_linear_takes_halves_to_even(self):
        net = Net()
        x = net.input(1, 1001)
        fine = net.op("QuantizeLinear", x, 0.125, np.int8(0))
        outputs = [
            net.op("QuantizeLinear", x, 0.25, np.int8(3)),
            net.op("QuantizeLinear", net.op("Transpose", x), 0.25, np.uint8(129)),
            net.op("QuantizeLinear", net.op("DequantizeLinear", fine, 0.125), 0.5, np.int8(0)),
        ]
        ramp = [np.arange(-500, 501, dtype=np.float32)[None] / 16]
        expected = run_oracle(net.save(self.path, *outputs), ramp)
        for backend in backends():
            for ours, theirs in zip(
                run(self.path, ramp, "--backend", backend), expected, strict=True
            ):
                np.testing.assert_array_equal(ours, theirs, backend)


if __name__ == "__main__":
    unittest.main()
