"""The commands on samples of different shapes."""

import unittest

import numpy as np
from command import CommandTest
from onnx_models import Net, run_oracle, sqnr


def recurrent(net, x):
    weights = net.normal(1, 64, 8) / 3, net.normal(1, 64, 16) / 4
    steps = net.op("LSTM", net.op("Transpose", x, perm=[1, 0, 2]), *weights, hidden_size=16)
    return net.op("Transpose", net.op("Squeeze", steps, [1]), perm=[1, 0, 2])


def convolutional(net, x):
    x = net.op("Relu", net.conv(net.op("Transpose", x, perm=[0, 2, 1]), 16, 8, 3, pads=[1, 1]))
    return net.conv(x, 4, 16, 1)


def summed(net, x):
    return net.op("ReduceSum", net.op("Abs", convolutional(net, x)), [2])


def gram(net, x):
    features = net.op("Relu", convolutional(net, x))
    return net.op("MatMul", features, net.op("Transpose", features, perm=[0, 2, 1]))


def pooled(net, x):
    return net.op("MatMul", net.op("Softmax", convolutional(net, x)), net.op("Abs", x))


class OpenShapesTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.net = Net()
        (self.folder / "samples").mkdir()
        self.samples = [self.net.normal(1, 3 + 5 * i % 23, 8) for i in range(40)]
        for i, sample in enumerate(self.samples):
            np.save(self.folder / "samples" / f"{i}.npy", sample[0])

    def model(self, build):
        net = Net()
        y = build(net, net.input(declared=["batch", "steps", 8]))
        return net.save(self.folder / f"{build.__name__}.onnx", y)

    def test_a_quantized_model_has_the_bits_of_a_fixed_one_at_lengths_it_never_saw(self):
        for build in recurrent, convolutional, summed, gram, pooled:
            for recipe in "auto", "int8", "int16":
                with self.subTest(build.__name__, recipe=recipe):
                    model = self.model(build)
                    flags = "--calibration", "samples", "--recipe", recipe, "-o", "q.octavo"
                    self.assertTrue(self.json("quantize", model, *flags)["passed"])
                    for steps in 1, 1000:
                        x = self.net.normal(1, steps, 8)
                        (found,) = self.run_model("q.octavo", [x])
                        (fixed,) = self.run_model("q.octavo", [x], f"--input-shape=1x{steps}x8")
                        np.testing.assert_array_equal(found, fixed)
                        self.assertGreater(sqnr(run_oracle(model, [x])[0], found[0]), 22)

    def test_results_of_different_shapes_go_to_a_folder(self):
        model = self.model(convolutional)
        self.refused("folder", "run", model, "--input", "samples", "-o", "all.npz")
        self.assertFalse((self.folder / "all.npz").exists())
        self.octavo("run", model, "--input", "samples", "-o", "results/")
        for i, sample in enumerate(self.samples):
            found = np.load(self.folder / "results" / f"{i:03}.npz")["output_0"]
            np.testing.assert_allclose(found, run_oracle(model, [sample])[:1], atol=1e-5)
        self.octavo("run", model, "--input", "samples/3.npy", "-o", "results/")
        self.assertEqual([path.name for path in (self.folder / "results").iterdir()], ["000.npz"])
        np.savez(self.folder / "results" / "7.npz", mine=1)
        self.refused("--force", "run", model, "--input", "samples", "-o", "results/")
        self.assertEqual(np.load(self.folder / "results" / "7.npz")["mine"], 1)

    def test_only_dim_sets_a_bound(self):
        model = self.model(convolutional)
        self.octavo("quantize", model, "--calibration", "samples", "-o", "q.octavo")
        self.assertEqual(
            [a["bound"] for a in self.json("inspect", "q.octavo")["axes"]], [None, None]
        )
        self.refused("--dim steps=MAX", "convert", "q.octavo", "-o", "q.h")
        self.refused("it has 'batch', 'steps'", "inspect", model, "--dim", "time=9")
        self.octavo("convert", "q.octavo", "--dim", "steps=12", "-o", "b.octavo")
        self.octavo("convert", "b.octavo", "-o", "b.h")
        self.assertEqual(self.run_model("b.octavo", [self.net.normal(12, 8)])[0].shape[-1], 12)
        self.refused("'steps' is 13", "run", "b.octavo", "--input=samples", "-o", "r/")
        self.assertGreater(
            self.json("b.octavo", "--seconds=0.01", program="-bench")["resize_us"], 0
        )

    def test_the_arena_for_a_bound_is_that_of_the_fixed_model(self):
        def padded(net, x):
            steps = net.op("Slice", net.op("Shape", x), [1], [2])
            extra = net.op("Mod", net.op("Neg", steps), [4])
            x = net.op("Pad", x, net.op("Concat", [0] * 4, extra, [0], axis=0))
            return net.op("Tanh", net.op("Transpose", net.op("Reshape", x, [-1, 4, 8])))

        def memory(*flags):
            return self.json(self.model(padded), *flags, "--seconds=0", program="-bench")[
                "memory_bytes"
            ]

        spare = 600 << 10  # For tables and scratch at other extents.
        self.assertLess(memory("--dim=steps=50000"), memory("--input-shape=1x50000x8") + spare)

    def test_statistics_and_fine_tuning(self):
        model = self.model(convolutional)
        self.octavo("calibrate", model, "--calibration", "samples", "-o", "s.stats")
        self.octavo("quantize", model, "--statistics", "s.stats", "--data=samples", "-oq.octavo")
        self.octavo("finetune", model, "--data", "samples", "--epochs", "1", "-o", "t.octavo")
        x = self.net.normal(1, 77, 8)
        for result in "q.octavo", "t.octavo":
            self.assertGreater(sqnr(run_oracle(model, [x])[0], self.run_model(result, [x])[0]), 25)

    def test_inputs_must_agree_on_an_axis(self):
        net = Net()
        a, b = (net.input(declared=["batch", "steps"]) for _ in range(2))
        model = net.save(self.folder / "add.onnx", net.op("Add", a, b))
        np.savez(self.folder / "in.npz", x0=net.normal(1, 4), x1=net.normal(1, 5))
        self.refused("'steps' is 4 in input 'x0'", "run", model, "--input=in.npz", "-oout.npz")


if __name__ == "__main__":
    unittest.main()
