"""Files that a release wrote still open, and give the bits that they gave."""

import itertools
import os
import shutil
import subprocess
import unittest
from pathlib import Path

import numpy as np
from command import EXAMPLE, MODEL, ROOT, CommandTest

KEPT = Path(__file__).resolve().parent / "version1"

FIRMWARE = """
#include <stdio.h>
#include "cnn.h"

OCTAVO_ALIGNED static char memory[CNN_MEMORY_BYTES];
OCTAVO_ALIGNED static char arena[CNN_ARENA_BYTES];

int main(void) {
  const octavo_model* model;
  octavo_interpreter* interpreter;
  octavo_tensor input, output;
  if (octavo_model_create(&cnn_config, memory, sizeof(memory), &model, NULL)) return 1;
  if (octavo_interpreter_bytes(model) != CNN_ARENA_BYTES) return 2;
  if (octavo_interpreter_create(model, arena, sizeof(arena), NULL, &interpreter, NULL)) return 3;
  octavo_input(interpreter, 0, &input, NULL);
  octavo_output(interpreter, 0, &output, NULL);
  while (fread(input.data, input.bytes, 1, stdin) == 1) {
    if (octavo_invoke(interpreter, NULL)) return 4;
    fwrite(output.data, output.bytes, 1, stdout);
  }
}
"""


def stored(name):
    with np.load(KEPT / f"{name}.npz") as arrays:
        return list(arrays.values())


class Version1Test(CommandTest):
    def check(self, name, model, *flags):
        samples = KEPT / f"{name.split('_')[0]}.npy"
        tolerance = 1e-5 if name.endswith(("float", "weights")) else 0
        for found, expected in zip(
            self.run_model(model, samples, *flags), stored(name), strict=True
        ):
            np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)

    def test_models_keep_their_bits(self):
        names = sorted(path.stem for path in KEPT.glob("*.npz"))
        self.assertEqual(len(names), 11)
        backends = [entry["name"] for entry in self.json("backends") if entry["available"]]
        for name in names:
            model = KEPT / f"{name}.octavo"
            for backend in backends:
                with self.subTest(name, backend=backend):
                    self.check(name, model, "--backend", backend)
            with self.subTest(name, lowered="again"):
                shape = "x".join(map(str, self.json("inspect", model)["inputs"][0]["shape"]))
                self.check(name, model, "--input-shape", shape)

    def test_a_model_with_integer_inputs_and_its_recipe(self):
        found = self.run_model(KEPT / "model.octavo", KEPT / "input.npy")[0]
        np.testing.assert_array_equal(found, np.load(KEPT / "output.npy"))
        flags = ("--calibration", EXAMPLE / "calibration.npy", "--recipe", KEPT / "recipe.toml")
        self.octavo("quantize", MODEL, *flags, "-o", "m.octavo")

    def test_a_header_keeps_its_bits_and_its_arena(self):
        self.run_header(KEPT)

    def test_a_plan_keeps_its_bits_while_its_format_links(self):
        """It is of cnn_int8.octavo, with --target cortex-m55."""
        self.run_header(KEPT.with_name("plan1"))

    def run_header(self, folder):
        library = Path(os.environ["OCTAVO"]).resolve().parents[1] / "lib"
        if b"libasan" in (library / "liboctavo.so").read_bytes():
            self.skipTest("the library needs a sanitizer")
        (self.folder / "main.c").write_text(FIRMWARE)
        flags = [
            f"-I{folder}",
            f"-I{ROOT}/runtime/include",
            f"-L{library}",
            f"-Wl,-rpath,{library}",
        ]
        subprocess.run(["cc", "main.c", *flags, "-loctavo"], cwd=self.folder, check=True)
        samples = np.load(KEPT / "cnn.npy").tobytes()
        found = subprocess.check_output(self.folder / "a.out", input=samples)
        self.assertEqual(found, stored("cnn_int8")[0].tobytes())

    def test_statistics_serve_their_own_model_and_no_other(self):
        for name in ("cnn", "ties"):
            flags = ("--statistics", KEPT / f"{name}.stats", "--data", KEPT / f"{name}.npy")
            self.octavo(
                "quantize", KEPT / f"{name}.onnx", *flags, "--min-sqnr=10", "-o", "m.octavo"
            )
        retrained = bytearray((KEPT / "cnn.onnx").read_bytes())
        retrained[len(retrained) // 4] ^= 1
        (self.folder / "m.onnx").write_bytes(retrained)
        flags = ("--statistics", KEPT / "cnn.stats", "-o", "m.octavo")
        self.refused("another model", "quantize", "m.onnx", *flags)

    def test_statistics_merge_with_new_ones(self):
        model, samples = KEPT / "cnn.onnx", KEPT / "cnn.npy"
        self.octavo("calibrate", model, "--data", samples, "-o", "new.stats")
        for first, output in ((KEPT / "cnn.stats", "a.octavo"), ("new.stats", "b.octavo")):
            flags = ("--statistics", first, "--statistics", "new.stats", "--data", samples)
            self.octavo("quantize", model, *flags, "-o", output)
        a, b = (self.run_model(name, samples)[0] for name in ("a.octavo", "b.octavo"))
        np.testing.assert_allclose(a, b, atol=0.02)

    def test_its_outputs_are_replaced_without_force(self):
        shutil.copytree(KEPT, self.folder, dirs_exist_ok=True)
        for path in self.folder.iterdir():
            path.chmod(0o644)
        for name in ("cnn_int8.octavo", "cnn.tflite", "cnn.h"):
            self.octavo("convert", "cnn.onnx", "-o", name)
        self.octavo("calibrate", "cnn.onnx", "--data", "cnn.npy", "-o", "cnn.stats")
        self.octavo("run", "cnn.onnx", "--input", "cnn.npy", "-o", "cnn_int8.npz")
        self.octavo("verify", "cnn.onnx", "cnn.onnx", "--data", "cnn.npy", "--report", "cnn.html")

    def test_a_newer_format_is_named(self):
        model = bytearray((KEPT / "model.octavo").read_bytes())

        def number(at, size):
            return int.from_bytes(model[at : at + size], "little", signed=True)

        table = number(0, 4)
        model[table + number(table - number(table, 4) + 4, 2)] = 200
        (self.folder / "new.octavo").write_bytes(model)
        self.refused("format version 200", "inspect", "new.octavo")


class Version2Test(CommandTest):
    kept = KEPT.with_name("version2")

    def test_models_keep_their_bits(self):
        backends = [entry["name"] for entry in self.json("backends") if entry["available"]]
        data = {"encoder": "long", "chooser": "long", "llama": "tokens", "gpt2": "tokens"}
        for name, backend in itertools.product(data, backends):
            with self.subTest(name, backend=backend):
                model, samples = self.kept / f"{name}.octavo", self.kept / f"{data[name]}.npy"
                (found,) = self.run_model(model, samples, "--backend", backend)
                np.testing.assert_array_equal(found, np.load(self.kept / f"{name}.npz")["output_0"])

    def test_statistics_serve_their_model(self):
        for name, flags in ("open", []), ("fixed", ["--input-shape=1x5x8"]):
            flags += [
                "--statistics",
                self.kept / f"{name}.stats",
                "--data",
                self.kept / "short.npy",
            ]
            self.octavo("quantize", self.kept / "encoder.onnx", *flags, "-o", "m.octavo")
            self.assertEqual(bool(self.json("inspect", "m.octavo")["axes"]), name == "open")


if __name__ == "__main__":
    unittest.main()
