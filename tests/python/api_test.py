"""The Python package, whether installed or found through PYTHONPATH."""

import contextlib
import ctypes
import io
import itertools
import json
import multiprocessing
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import octavo

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "fashion_mnist"
MODEL = EXAMPLE / "model.tflite"
IMAGES = np.load(EXAMPLE / "eval.npy")[:32]
LABELS = np.load(EXAMPLE / "labels.npy")[:32]


def command(*words):
    line = [sys.executable, "-m", "octavo", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


class SaidToBeOnGpu:
    """A NumPy array that DLPack calls a CUDA one. CUDA's copies take the host's pointers too."""

    def __init__(self, array):
        self.array = array
        self.shape = array.shape

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        capsule = self.array.__dlpack__()
        address = ctypes.pythonapi.PyCapsule_GetPointer
        address.restype, address.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        device_type = address(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        ctypes.c_int32.from_address(device_type).value = 2
        return capsule


class PackageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.model = octavo.load(MODEL)
        cls.quantized, cls.report = octavo.quantize(cls.model, IMAGES, io="int8")

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def contents(self, model):
        model.save(self.folder / "saved.octavo")
        return (self.folder / "saved.octavo").read_bytes()

    def test_two_parts_compute_the_whole(self):
        (middle,) = octavo.run(octavo.load(MODEL, outputs="conv1"), IMAGES)
        rest = pickle.loads(pickle.dumps(octavo.load(MODEL, inputs=["conv1"])))
        np.testing.assert_allclose(octavo.run(rest, middle), octavo.run(MODEL, IMAGES), atol=1e-6)

    def test_documented_examples_run(self):
        for name in ("model.tflite", "calibration.npy", "eval.npy", "labels.npy"):
            shutil.copy(EXAMPLE / name, self.folder)
        blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
        names = {}
        with contextlib.chdir(self.folder), contextlib.redirect_stdout(io.StringIO()):
            exec("\n".join(blocks), names)
        self.assertGreater(names["report"].quantized_accuracy, 0.9)
        self.assertTrue((self.folder / "model.octavo").exists())

    def test_quantize_writes_what_the_command_does(self):
        np.save(self.folder / "x.npy", IMAGES)
        out = self.folder / "out.octavo"
        flags = ["--calibration", self.folder / "x.npy", "--io", "int8", "-o", out, "--json"]
        result = command("quantize", MODEL, *flags)
        self.assertEqual(json.loads(result.stdout), {**self.report.details, "written": str(out)})
        self.assertEqual(out.read_bytes(), self.contents(self.quantized))
        self.assertEqual(command("inspect", self.folder / "absent").returncode, 2)

    def test_calibration_takes_any_iterable(self):
        name = self.model.inputs[0].name
        for data in (
            iter(IMAGES),
            (IMAGES[i : i + 5] for i in range(0, 32, 5)),
            ([image] for image in IMAGES),
            [{name: image} for image in IMAGES],
            IMAGES.tolist(),
        ):
            quantized, _ = octavo.quantize(self.model, data, io="int8")
            self.assertEqual(self.contents(quantized), self.contents(self.quantized))

    def test_arrays_need_no_files_and_callbacks_hear_of_the_work(self):
        stages = set()
        with (
            mock.patch.dict(os.environ, TMPDIR=str(self.folder / "absent")),
            self.assertWarnsRegex(UserWarning, "matches no operator") as caught,
        ):
            quantized, _ = octavo.quantize(
                self.model,
                np.asfortranarray(IMAGES, ">f4"),
                labels=LABELS,
                settings={"ignore": ["abacus"]},
                progress=lambda stage, done, total: stages.add(stage),
            )
            (scores,) = octavo.run(quantized, IMAGES)
        self.assertEqual(caught.filename, __file__)
        self.assertLessEqual({"calibrating", "fitting layers"}, stages)
        self.assertGreater(np.mean(scores.argmax(-1).ravel() == LABELS), 0.8)

    def test_settings_reach_the_recipe(self):
        settings = {"per_channel": False, "estimator": "minmax"}
        _, report = octavo.quantize(self.model, IMAGES, settings=settings)
        self.assertIn("per_channel = false", report.details["recipe"])
        settings = {"input_range": {self.model.inputs[0].name: np.array([0, 510])}}
        quantized, _ = octavo.quantize(self.model, IMAGES, settings=settings)
        self.assertEqual(quantized.inputs[0].scale, 2)

    def test_interpreter_agrees_with_run(self):
        (expected,) = octavo.run(self.quantized, IMAGES)
        interpreter = octavo.Interpreter(pickle.loads(pickle.dumps(self.quantized)), threads=2)
        found = np.stack([interpreter.invoke(image)[0] for image in IMAGES])
        np.testing.assert_array_equal(found, expected)
        self.assertEqual(found.dtype, np.int8)
        self.assertGreater(np.mean(found.argmax(-1).ravel() == LABELS), 0.8)

        tensor = self.quantized.inputs[0]
        stored = np.round(IMAGES[0] / tensor.scale + tensor.zero_point).astype(np.int8)
        strided = np.repeat(stored, 2, axis=1)[:, ::2]
        np.testing.assert_array_equal(interpreter.invoke(strided)[0], expected[0])
        np.testing.assert_array_equal(interpreter.invoke(IMAGES[0].astype(">f4"))[0], expected[0])

    def test_input_shape(self):
        batched = octavo.load(MODEL.read_bytes(), input_shape=(4, 28, 28, 1))
        (scores,) = octavo.run(batched, IMAGES.reshape(8, 4, 28, 28))
        (expected,) = octavo.run(self.model, IMAGES)
        np.testing.assert_allclose(scores.reshape(expected.shape), expected, atol=1e-5)

    def test_a_model_outlives_its_file(self):
        path = shutil.copy(MODEL, self.folder)
        model = octavo.load(path)
        Path(path).write_text("something else")
        np.testing.assert_array_equal(octavo.run(model, IMAGES), octavo.run(MODEL, IMAGES))

    def test_save_replaces_only_what_octavo_wrote(self):
        path = Path(shutil.copy(MODEL, self.folder))
        with self.assertRaisesRegex(octavo.Error, "force=True"):
            self.quantized.save(path)
        self.assertEqual(path.read_bytes(), MODEL.read_bytes())
        self.quantized.save(path, force=True)
        self.model.save(path)

    def test_no_output_replaces_an_input(self):
        path = Path(shutil.copy(MODEL, self.folder))
        np.save(samples := self.folder / "x.npy", IMAGES)
        before = samples.read_bytes()
        for report in (path, samples):
            with self.assertRaises(octavo.Error):
                octavo.quantize(path, samples, report=report, force=True)
        self.assertEqual((path.read_bytes(), samples.read_bytes()), (MODEL.read_bytes(), before))

    def test_data_flags_are_keywords(self):
        table = self.folder / "x.csv"
        rows = np.vstack([np.arange(28 * 28), IMAGES.reshape(32, -1)])
        np.savetxt(table, rows, "%d", ",")
        found = octavo.run(MODEL, table, header=True)
        np.testing.assert_array_equal(found, octavo.run(MODEL, IMAGES))
        self.assertEqual(len(octavo.run(MODEL, table, header="no")[0]), 33)
        with self.assertRaisesRegex(TypeError, "'heading'"):
            octavo.run(MODEL, table, heading=True)

    def test_an_interpreter_with_threads_survives_a_fork(self):
        batch = octavo.load(MODEL, input_shape=(32, 28, 28, 1))
        interpreters = [octavo.Interpreter(batch, threads=2)]
        expected = interpreters[0].invoke(IMAGES)

        def child():
            np.testing.assert_array_equal(interpreters.pop().invoke(IMAGES), expected)

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        self.addCleanup(process.kill)
        process.join(60)
        self.assertEqual(process.exitcode, 0)

    def test_finetune_writes_what_the_command_does(self):
        options = {"recipe": "int4", "epochs": 1, "seed": 3, "learning_rate": 0.01}
        with warnings.catch_warnings(action="ignore"):  # So few samples may bring no gain.
            tuned, report = octavo.finetune(self.model, iter(IMAGES), LABELS, **options)
        np.save(self.folder / "x.npy", IMAGES)
        np.save(self.folder / "y.npy", LABELS)
        out = self.folder / "out.octavo"
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        flags += ["--data", self.folder / "x.npy", "--labels", self.folder / "y.npy"]
        result = command("finetune", MODEL, *flags, "-o", out, "--json")
        self.assertEqual(json.loads(result.stdout), {**report.details, "written": str(out)})
        self.assertEqual(out.read_bytes(), self.contents(tuned))

    def test_a_missed_limit_is_a_report(self):
        report = octavo.verify(self.model, self.quantized, IMAGES, LABELS)
        self.assertTrue(report)
        self.assertEqual(report.samples, 32)
        self.assertFalse(octavo.verify(MODEL, self.quantized, IMAGES, min_sqnr=100))

    def test_a_model_for_tflite_micro_is_saved_with_its_bits(self):
        model, _ = octavo.quantize(MODEL, IMAGES, target="tflite-micro")
        model.save(self.folder / "micro.tflite", target="tflite-micro")
        saved = octavo.run(self.folder / "micro.tflite", IMAGES)
        np.testing.assert_array_equal(saved, octavo.run(model, IMAGES))

    def test_errors_name_the_argument(self):
        interpreter = octavo.Interpreter(self.model)
        (self.folder / "bad.tflite").write_text("not a model")
        for action, message in (
            (lambda: octavo.load("absent.onnx"), "^absent.onnx: cannot read it"),
            (lambda: octavo.load(self.folder / "bad.tflite"), r"bad\.tflite: "),
            (lambda: octavo.quantize(MODEL, [IMAGES, IMAGES[:, 1:]]), r"^calibration\[1\]: it"),
            (lambda: octavo.quantize(MODEL, iter([])), "^calibration: it holds no samples"),
            (lambda: octavo.quantize(MODEL, IMAGES, settings={"estimater": 1}), "estimator"),
            (lambda: octavo.run(MODEL, np.full((28, 28), np.nan)), "^data: sample 0: .* NaN"),
            (lambda: octavo.run(MODEL, np.array(["a"])), "expected numbers"),
            (lambda: octavo.verify(MODEL, MODEL, IMAGES, LABELS[1:]), "^labels: "),
            (lambda: octavo.run(MODEL, None), "data"),
            (lambda: octavo.verify(MODEL, MODEL, None), "data"),
            (lambda: octavo.finetune(MODEL, None), "data"),
            (lambda: octavo.run(MODEL, IMAGES, threads=2**40), "^threads is"),
            (lambda: octavo.load(f"{MODEL}\0.onnx"), "zero byte"),
            (lambda: octavo.Interpreter(MODEL, backend="abacus"), "unknown back end"),
            (lambda: interpreter.invoke(IMAGES), r"takes \[1, 28, 28, 1\]"),
            (lambda: interpreter.invoke(np.full((28, 28), np.inf, np.float32)), "infinity"),
            (lambda: self.model.save(self.folder / "model.txt"), "extension"),
        ):
            with self.subTest(message), self.assertRaisesRegex(octavo.Error, message):
                action()

    def test_open_axes_take_their_extents_from_the_arrays(self):
        path = ROOT / "tests/released/version2/encoder.onnx"
        model = octavo.load(path)
        self.assertEqual(model.inputs[0].open_shape, ("batch", "steps", None))
        random = np.random.default_rng(1)
        samples = [random.normal(size=(5 + n, 8)).astype(np.float32) for n in range(32)]
        quantized, report = octavo.quantize(model, samples)
        self.assertTrue(report.passed)
        (results,) = octavo.run(quantized, samples)
        interpreter = octavo.Interpreter(pickle.loads(pickle.dumps(quantized)))
        for sample, result in zip(samples, results, strict=True):
            self.assertEqual(result.shape, (1, (len(sample) + 1) // 2, 4))
            np.testing.assert_array_equal(interpreter.invoke(sample)[0], result)
        (together,) = interpreter.invoke(np.stack([samples[3]] * 5))
        np.testing.assert_array_equal(together, results[3].repeat(5, axis=0))

        bounded = octavo.Interpreter(octavo.load(path, dims={"steps": 6}))
        with self.assertRaisesRegex(octavo.Error, "'steps' is 7"):
            bounded.invoke(samples[2])
        with self.assertRaisesRegex(octavo.Error, r"takes \[batch, steps, 8\], got \[5, 7\]"):
            bounded.invoke(samples[0][:, :7])
        self.assertEqual(bounded.invoke(samples[1])[0].shape, (1, 3, 4))

    def test_arrays_on_a_gpu_are_checked_and_run(self):
        interpreter = octavo.Interpreter(self.quantized)
        codes = np.arange(IMAGES[0].size).astype(np.int8).reshape(self.quantized.inputs[0].shape)
        (expected,) = interpreter.invoke(codes)
        for arrays, outputs, message in (
            ([codes], None, "is not a DLPack array in a CUDA GPU's memory"),
            ([SaidToBeOnGpu(codes.astype(np.float32))], None, "on the GPU must hold int8"),
            ([SaidToBeOnGpu(codes[:, ::-1])], None, "must be contiguous"),
            ([SaidToBeOnGpu(codes)], [SaidToBeOnGpu(codes)], "but its array has 784 elements"),
            ([SaidToBeOnGpu(codes)], [], "has 1 outputs, got 0"),
        ):
            with self.assertRaisesRegex(octavo.Error, message):
                interpreter.invoke_on_device(*arrays, outputs=outputs)
        try:
            interpreter = octavo.Interpreter(self.quantized, backend="cuda")
        except octavo.Error as error:
            self.skipTest(str(error))
        np.testing.assert_equal(interpreter.invoke_on_device(SaidToBeOnGpu(codes))[0], expected)

    def test_long_calls_release_the_gil_and_can_be_interrupted(self):
        np.save(self.folder / "x.npy", np.tile(IMAGES, (1000,) + (1,) * (IMAGES.ndim - 1)))
        main = threading.get_ident()
        finished = threading.Event()

        # It sees the native call under way only if that has released the GIL.
        def interrupt():
            seen = itertools.count()
            while not finished.wait(0.01):
                frame = sys._current_frames()[main]
                if frame.f_code.co_qualname == "verify" and next(seen) == 5:
                    return signal.pthread_kill(main, signal.SIGINT)
            return None

        self.addCleanup(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.addCleanup(finished.set)
        threading.Thread(target=interrupt).start()
        page = self.folder / "report.html"
        with self.assertRaises(KeyboardInterrupt):
            octavo.verify(MODEL, MODEL, self.folder / "x.npy", backend="reference", report=page)
        self.assertFalse(page.exists())


if __name__ == "__main__":
    unittest.main()
