"""Exported .onnx files of every recipe and form of layer, and on a processor without VNNI."""

import itertools
import platform
import shutil
import subprocess
import sys
import unittest

import numpy as np
from onnx_export_test import NETWORKS, ExportTest, dense, residual
from onnx_models import ROOT, Net, octavo, operators, run, run_oracle, sqnr

sys.path.append(str(ROOT / "tests" / "quantizer"))
import attention_test as attention

RECIPES = [
    *(["--recipe", name] for name in ("auto", "int8", "int16", "int4", "dynamic", "weights")),
    ["--recipe", "symmetric"],
    ["--recipe", "int4", "--set", "symmetric=true"],
    ["--recipe", "int16", "--set", "weight_bits=4"],
    ["--recipe", "int8", "--set", "per_channel=false"],
    ["--recipe", "int8", "--set", "fuse_attention=false", "--set", "fuse_recurrent=false"],
    ["--min-sqnr", "42"],
]
RUN_EMULATED = """
import sys, numpy as np, onnxruntime
x = np.load(sys.argv[1])
for path in sys.argv[2:]:
    options = onnxruntime.SessionOptions()
    if path.endswith("precise.onnx"):
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    np.save(path, [session.run(None, {"x0": one})[0] for one in x])
"""


def between(layer, channels):
    """The layer amid two others, so that it reads and writes codes."""
    return lambda net, x: net.conv(layer(net, net.conv(x, 4, 4, 1, 1)), 4, channels, 1, 1)


class Recipes(ExportTest):
    def test_each_network(self):
        for name, build in NETWORKS.items():
            self.save(build)
            for flags in RECIPES:
                with self.subTest(name=name, flags=flags):
                    self.check_quantized(*flags)

    def test_transposed_convolutions(self):
        for taps, stride, dilation, crop, extra in itertools.product(
            (1, 2, 5), (1, 2, 3), (1, 2), (0, 2), (0, 1)
        ):
            if extra >= stride:
                continue
            options = {
                "strides": [stride, 2],
                "dilations": [dilation, 1],
                "pads": [crop, 0, crop // 2, 1],
                "output_padding": [extra, 0],
            }

            def layer(net, x, taps=taps, options=options):
                return net.op(
                    "ConvTranspose", x, net.normal(4, 3, taps, 3), net.normal(3), **options
                )

            with self.subTest(taps=taps, **options):
                self.save(between(layer, 3), (1, 4, 5, 3))
                self.assertGreater(
                    sqnr(self.expected, self.results(self.convert(self.path).path)), 100
                )
                self.assertEqual(self.check_quantized("--recipe", "int8").layers(), (3, 0))

    def test_a_clamp_inside_the_range_and_a_wider_result(self):
        self.save(residual)
        rules = self.folder / "rules.toml"
        rules.write_text(
            '[[rule]]\nnames = ["Conv_0", "MatMul_8"]\nrange = [-3, 5]\n'
            '[[rule]]\nnames = ["Add_5", "MaxPool_6", "MatMul_11"]\nactivations = "int16"\n'
        )
        self.assertEqual(self.check_quantized("--recipe", rules).layers(), (4, 1))

    def test_float_sums_before_an_activation(self):
        for kind in "Relu", "Tanh":
            self.save(lambda net, x, kind=kind: net.op(kind, residual(net, x)))
            self.assertEqual(self.check_quantized().layers(), (5, 0))

    def test_quantized_images_of_any_size(self):
        net = Net()
        x = net.input(declared=["batch", 4, "height", "width"])
        y = net.op("Relu", net.conv(x, 8, 4, 3, 3, strides=[2, 2], auto_pad="SAME_UPPER"))
        y = net.op("ConvTranspose", y, net.normal(8, 6, 4, 4) / 6, strides=[2, 2], pads=[1] * 4)
        net.save(self.path, net.conv(y, 5, 6, 3, 3, strides=[2, 2], auto_pad="SAME_UPPER"))
        np.save(self.folder / "calibration.npy", net.normal(32, 1, 4, 16, 16))
        model = self.quantize()
        export = self.convert(model)
        self.assertEqual(export.layers(), (3, 0))
        for size in (3, 4), (17, 30):
            x = [net.normal(1, 4, *size)]
            self.assertGreater(sqnr(run(model, x)[0], export.run(x)[0]), 45)
            self.assertGreater(sqnr(run(model, x)[0], run(export.path, x)[0]), 45)

    def test_masked_attention_at_any_length(self):
        random = np.random.default_rng(3)
        for mask in attention.lowest, attention.infinite, attention.replaced, attention.causal:
            net = attention.Block()
            net.save(self.path, net.encoder(mask))
            x, flags = attention.sample(random, 24, random.integers(4, 25, 32))
            np.savez(self.folder / "calibration.npz", x0=x[:, None], x1=flags[:, None])
            inputs = attention.sample(random, 40, [40, 7, 22])
            expected = run_oracle(self.path, inputs)[0]
            self.assertGreater(sqnr(expected, self.convert(self.path).run(inputs)[0]), 100)
            for recipe in "auto", "int8", "int16", "dynamic":
                with self.subTest(mask=mask.__name__, recipe=recipe):
                    model = self.quantize("--recipe", recipe, samples="calibration.npz")
                    self.assertIn("attention", operators(model))
                    ours = sqnr(expected, run(model, inputs, "--dim", "batch=3")[0])
                    export = self.convert(model)
                    self.assertGreater(sqnr(expected, export.run(inputs)[0]), ours - 1)

    def test_a_table_stays_in_bytes(self):
        def look_up(net, x):
            rows = net.op("ArgMax", net.op("Flatten", x, axis=2), axis=1)
            return dense(net, net.op("Gather", net.normal(400, 64), rows), 64, 8)

        self.save(look_up)
        export = self.check_quantized("--recipe", "dynamic")
        self.assertLess(export.path.stat().st_size, 400 * 64 * 1.5)

    def test_nothing_saturates_without_vnni(self):
        if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
            self.skipTest("needs qemu-x86_64")

        def network(net, x):
            y = net.conv(net.conv(x, 16, 4, 3, 3), 16, 1, 3, 3, group=16)
            y = net.conv(net.conv(y, 32, 1, 2, 2, group=16), 32, 1, 2, 2, group=32)
            return dense(net, net.op("Flatten", y), 288, 32)

        self.save(network)
        paths, native = [], []
        for flags in [], ["--recipe", "int4"], ["--set", "signed_weights=true"]:
            paths.append(self.folder / f"{len(paths)}.onnx")
            export = self.convert(self.quantize(*flags))
            native.append(self.results(self.folder / "model.octavo"))
            octavo("convert", self.folder / "model.octavo", "-o", paths[-1])
            self.assertEqual(export.layers(), (5, 0))
        paths.append(shutil.copy(paths[-1], self.folder / "precise.onnx"))
        native.append(native[-1])
        command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", RUN_EMULATED]
        subprocess.run(
            [*command, self.folder / "fresh.npy", *paths], check=True, capture_output=True
        )
        losses = [
            sqnr(self.expected, ours) - sqnr(self.expected, np.load(f"{path}.npy"))
            for ours, path in zip(native, paths, strict=True)
        ]
        print("dB lost without VNNI:", np.round(losses, 1))
        self.assertLess(max(losses[:2]), 1)
        self.assertGreater(losses[2], 6)  # So the emulated processor does saturate.
        self.assertLess(losses[3], 1)


if __name__ == "__main__":
    unittest.main()
