"""No command loses a file without --force."""

import resource
import signal
import unittest

import numpy as np
from command import EXAMPLE, MODEL, CommandTest
from models import Net

SAMPLES = EXAMPLE / "calibration.npy"
COMMANDS = {
    "m.octavo": ("convert", MODEL, "-o"),
    "m.tflite": ("convert", MODEL, "-o"),
    "m.h": ("convert", MODEL, "-o"),
    "q.tflite": ("quantize", MODEL, "--recipe", "weights", "-o"),
    "m.stats": ("calibrate", MODEL, "--data", SAMPLES, "-o"),
    "m.npz": ("run", MODEL, "--input", SAMPLES, "-o"),
    "m.npy": ("run", MODEL, "--input", SAMPLES, "-o"),
    "m.html": ("verify", MODEL, MODEL, "--data", SAMPLES, "--report"),
}


class OutputsTest(CommandTest):
    def contents(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def assert_kept(self, message, *arguments):
        before = self.contents()
        self.refused(message, *arguments)
        self.assertEqual(self.contents(), before)

    def test_only_an_earlier_output_is_replaced(self):
        np.savez(self.folder / "m.npz", output_0=np.ones((1, 1, 10), np.float32))
        np.save(self.folder / "m.npy", np.ones((1, 1, 10), np.float32))
        for name, command in COMMANDS.items():
            with self.subTest(name):
                if not (self.folder / name).exists():
                    self.write(name, MODEL.read_bytes())
                self.assert_kept(f"{name}: it exists, and Octavo did not write it", *command, name)
                self.octavo(*command, name, "--force")
                self.octavo(*command, name)
                (self.folder / name).chmod(0o444)
                self.assert_kept("read-only", *command, name)
                self.octavo(*command, name, "--force")

    def test_an_output_of_another_kind_is_kept(self):
        self.octavo("convert", MODEL, "-o", "m.octavo")
        self.assert_kept("as statistics", *COMMANDS["m.stats"], "m.octavo")
        self.assert_kept("as a report", *COMMANDS["m.html"], "m.octavo")
        self.assert_kept("as a report", *COMMANDS["q.tflite"], "q.octavo", "--report", "m.octavo")

    def test_external_weights_are_an_input(self):
        net = Net()
        y = net.op("MatMul", net.input(1, 64), net.normal(64, 64))
        net.save(self.folder / "m.onnx", y, save_as_external_data=True, location="weights.octavo")
        np.save(self.folder / "x.npy", net.values[0])
        for command in (
            ("convert", "m.onnx", "-o"),
            ("calibrate", "m.onnx", "--data", "x.npy", "-o"),
            ("verify", "m.onnx", "m.onnx", "--data", "x.npy", "--report"),
        ):
            self.assert_kept("also an input", *command, "weights.octavo", "--force")

    def test_a_model_that_fails_replaces_nothing(self):
        quantize = ("quantize", MODEL, "--calibration", SAMPLES)
        self.assertEqual(self.json(*quantize, "-o", "m.octavo")["written"], "m.octavo")
        good = self.contents()
        failing = (*quantize, "--recipe", "int4", "--min-sqnr", 90, "-o")
        for flags in ((), ("--force",)):
            process = self.octavo(*failing, "m.octavo", *flags, status=1)
            self.assertIn("the model that failed is in m.failed.octavo", process.stderr)
        self.assertEqual(self.json(*failing, "new.octavo", status=1)["written"], "new.octavo")
        failed = (self.folder / "new.octavo").read_bytes()
        self.assertEqual(self.contents(), good | {"m.failed.octavo": failed, "new.octavo": failed})
        notes = self.write("m.failed.octavo", "notes")
        self.assertEqual(self.json(*failing, "m.octavo", status=1)["written"], "m.failed2.octavo")
        self.assertEqual(notes.read_text(), "notes")

    def test_a_write_that_fails_or_is_killed_leaves_nothing(self):
        def fill_the_disk():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

        for name in ("m.octavo", "m.h", "m.npz"):
            self.write(name, "old")
            before = self.contents()
            command = (*COMMANDS[name], name, "--force")
            # Python ignores the signal for a file that is too large. If the program inherits that,
            # its write fails; otherwise it is killed in the middle.
            failed = self.octavo(
                *command, status=2, preexec_fn=fill_the_disk, restore_signals=False
            )
            self.assertIn("File too large", failed.stderr)
            self.octavo(*command, status=-signal.SIGXFSZ, preexec_fn=fill_the_disk)
            self.assertEqual(self.contents(), before)


if __name__ == "__main__":
    unittest.main()
