"""Runs the programs as a user does. OCTAVO names the main one."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "fashion_mnist"
MODEL = EXAMPLE / "model.tflite"
CORPUS = ROOT.parent / "shared" / "corpus"


class CommandTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def octavo(self, *arguments, status=0, program="", **options):
        command = [os.environ["OCTAVO"] + program, *map(str, arguments)]
        process = subprocess.run(
            command, capture_output=True, text=True, cwd=self.folder, **options
        )
        self.assertEqual(process.returncode, status, (command, process.stderr))
        return process

    def json(self, *arguments, **options):
        return json.loads(self.octavo(*arguments, "--json", **options).stdout)

    def refused(self, message, *arguments):
        process = self.octavo(*arguments, status=2)
        self.assertIn(message, process.stderr)
        self.assertEqual(process.stdout, "")

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    def run_model(self, model, data, *flags):
        """The outputs for a file, or for a list of arrays of samples."""
        if isinstance(data, list):
            np.savez(self.folder / "in.npz", **{f"input_{i}": x for i, x in enumerate(data)})
            data = "in.npz"
        self.octavo("run", model, "--input", data, "--output", "out.npz", *flags)
        with np.load(self.folder / "out.npz") as outputs:
            return [outputs[f"output_{i}"] for i in range(len(outputs))]
