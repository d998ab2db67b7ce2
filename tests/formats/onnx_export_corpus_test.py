"""The corpus as .onnx files in ONNX Runtime, beside Octavo's own results and quantize_static's.

It prints the table of docs/onnx-export.md.
"""

import json
import logging
import sys
import unittest

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx_exports import Export, load_arrays
from onnx_models import CORPUS, ROOT, Feed, TestCase, nodes, octavo, sqnr
from onnxruntime import quantization
from PIL import Image

sys.path.append(str(ROOT))
from bench import speech

PARTS = ("calibration", "eval")
# A stream with a lower SQNR has lost its state, and one rounding can change all that follows.
LOST_STREAM_DB = 10


def stored(task, most=None):
    return lambda part: np.load(CORPUS / "data" / f"{task}.{part}.npy")[:most]


def shifted(given):
    """More samples to judge on. On 100, a change in rounding moves the SQNR by 1 dB either way."""

    def samples(part):
        moves = [0] if part == "calibration" else range(-8, 8)
        return np.concatenate([np.roll(given(part), move, 1) for move in moves])

    return samples


def halved(task):
    return lambda part: stored(task)("calibration")[PARTS.index(part) :: 2]


def faces(width, height, order):
    def samples(part):
        images = [Image.fromarray((255 * x).astype(np.uint8)) for x in stored("vww", 40)(part)]
        large = np.asarray([image.resize((width, height)) for image in images], np.float32)
        return large.transpose(order) / 127.5 - 1

    return samples


def frames(part, length, hop, judged=120):
    """In 20 s one frame can hold half of the error, so more is judged."""
    seconds = judged if part == "eval" else 20
    return sliding_window_view(speech.noisy(part, seconds), length)[::hop]


def magnitudes(part):
    return np.abs(np.fft.rfft(frames(part, 512, 256)))


def spectra(part):
    """GTCRN has half of its error in ten frames even of 120 s."""
    spectrum = np.fft.rfft(frames(part, 512, 256, judged=300) * np.sqrt(np.hanning(513)[:512]))
    return np.stack([spectrum.real, spectrum.imag], -1)


SAMPLES = {
    "resnet8_float": stored("cifar10"),
    "resnet8_large_float": stored("cifar10"),
    "vww_float": shifted(stored("vww")),
    "kws_float": stored("kws"),
    "anomaly_float": halved("anomaly"),
    "wakeword_float": shifted(halved("wakeword")),
    "mnist_lstm_float": stored("mnist"),
    "mnist_cnn_onnx": stored("mnist"),
    "blazeface_float16": faces(128, 128, (0, 1, 2, 3)),
    "ultraface_onnx": faces(320, 240, (0, 3, 1, 2)),
    "dtln_float": magnitudes,
    "dtln_onnx": magnitudes,
    "gtcrn_onnx": spectra,
    "silero_vad_onnx": lambda part: frames(part, 576, 512),
}
SHAPES = {"silero_vad_onnx": ["--input-shape", "input=1x576", "--fix-input", "sr=16000"]}


class Model:
    """A float model with its samples, in which each linked input has the float model's state."""

    def __init__(self, entry, folder):
        self.folder, self.source = folder, CORPUS / entry["file"]
        self.links = [(link["output"], link["input"]) for link in entry["state_links"]]
        self.flags = [f"--state-link={output}={index}" for output, index in self.links]
        self.flags += ["--stream"] if self.links else []
        self.shapes = SHAPES.get(entry["name"], [])
        octavo("convert", self.source, *self.shapes, "-o", folder / "float.onnx")
        self.float = Export(folder / "float.onnx")
        self.samples = {part: self.prepare(SAMPLES[entry["name"]](part), part) for part in PARTS}
        self.expected = self.run(self.source, *self.shapes)

    def prepare(self, first, part):
        shapes = [
            [extent if isinstance(extent, int) else 1 for extent in port.shape]
            for port in self.float.session.get_inputs()
        ]
        samples = [np.zeros((len(first), *shape), np.float32) for shape in shapes]
        samples[0][:] = first.reshape(samples[0].shape)
        results = self.float.run_all(samples, self.links)
        for output, index in self.links:
            samples[index][1:] = results[output][:-1]
        np.savez(self.folder / f"{part}.npz", **{f"input_{i}": x for i, x in enumerate(samples)})
        return samples

    def run(self, model, *flags, stream=True):
        """Without `stream`, each step starts from the float model's state."""
        data, results = self.folder / "eval.npz", self.folder / "out.npz"
        flags += tuple(self.flags) if stream else ()
        octavo("run", model, "--input", data, "--output", results, *flags)
        return load_arrays(results, "output")

    def score(self, results):
        """The least SQNR of the outputs that are not state."""
        states = [output for output, _ in self.links]
        pairs = enumerate(zip(self.expected, results, strict=False))
        return min(sqnr(*pair) for i, pair in pairs if i not in states)

    def score_export(self, export, stream=True):
        return self.score(export.run_all(self.samples["eval"], self.links if stream else ()))

    def quantize(self, recipe):
        path = self.folder / f"{recipe}.octavo"
        flags = ["--calibration", self.folder / "calibration.npz", "--recipe", recipe, "-o", path]
        flags += [*self.shapes, *self.flags, "--json"]
        results = json.loads(octavo("quantize", self.source, *flags, statuses=(0, 1)))["layers"]
        octavo("convert", path, "-o", path.with_suffix(".onnx"))
        return path, Export(path.with_suffix(".onnx")), count_wide_layers(path, results, self.float)

    def quantize_static(self):
        path = self.folder / "static.onnx"
        names = [port.name for port in self.float.session.get_inputs()]
        model = onnx.load(self.float.path)
        del model.graph.input[len(names) :]  # State starts afresh.
        onnx.save(model, path)
        samples = zip(*self.samples["calibration"], strict=True)
        feed = Feed(dict(zip(names, sample, strict=True)) for sample in samples)
        quantization.quantize_static(path, path, feed, per_channel=True)
        return Export(path, check=False, switches=["disable_quant_qdq"])


def count_wide_layers(path, results, float_export):
    """The layers for which ONNX Runtime has no integer kernel.

    They are those that are not int8, and grouped convolutions with a wider result.
    """
    layers = ("conv", "depthwise_conv", "transpose_conv", "fully_connected", "matmul")
    grouped = {
        node.name
        for node in onnx.load(float_export.path).graph.node
        if any(attribute.name == "group" and attribute.i > 1 for attribute in node.attribute)
    }
    widening = grouped & {result["name"] for result in results if result["type"] != "int8"}
    return sum(
        node["op"] in layers and (node["type"] != "int8" or node["name"] in widening)
        for node in nodes(path)
    )


class Corpus(TestCase):
    manifest = json.loads((CORPUS / "manifest.json").read_text()) if CORPUS.is_dir() else ()

    def assert_close(self, found, expected, kind):
        """The corpus's own bound in float. Integer kernels round otherwise in every layer."""
        error = np.abs(found.astype(float) - expected)
        if expected.dtype.kind == "f":
            share = 1e-3 if kind.startswith("float") else 5e-2
            self.assertLessEqual(error.max(), share * max(1, np.abs(expected).max()))
        elif expected.dtype.itemsize <= 2:
            self.assertLess(error.mean(), 0.01 * 256**expected.dtype.itemsize)
        else:
            self.assertGreater(np.mean(error == 0), 0.99)  # Labels.

    def test_each_model_as_it_is(self):
        for entry in self.manifest:
            name = entry["name"]
            with self.subTest(name):
                octavo("convert", CORPUS / entry["file"], "-o", self.path)
                export = Export(self.path)
                found = export.run_all(
                    load_arrays(CORPUS / "cases" / f"{name}.inputs.npz", "input")
                )
                expected = load_arrays(CORPUS / "cases" / f"{name}.expected.npz", "output")
                for ours, theirs in zip(found, expected, strict=False):  # State comes last.
                    self.assertEqual((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
                    self.assert_close(ours, theirs, entry["kind"])
                if entry["kind"] in ("int8", "uint8"):
                    self.assertEqual(export.layers()[1], 0)

    def test_state_is_passed_by_the_caller_and_read_back(self):
        for name in "mnist_lstm_float", "mnist_lstm_int8", "micro_vad_int8":
            with self.subTest(name):
                octavo("convert", CORPUS / "models" / f"{name}.tflite", "-o", self.path)
                data = CORPUS / "cases" / f"{name}.stream.inputs.npz"
                expected = load_arrays(CORPUS / "cases" / f"{name}.stream.expected.npz", "output")[
                    0
                ]
                session, state, found = Export(self.path).session, {}, []
                names = [port.name.removesuffix("/next") for port in session.get_outputs()[1:]]
                for x in load_arrays(data, "input")[0]:
                    y, *values = session.run(None, {session.get_inputs()[0].name: x, **state})
                    state = dict(zip(names, values, strict=True))
                    found.append(y)
                self.assert_close(np.stack(found), expected, name.split("_")[-1])
                results = self.folder / "out.npz"
                octavo("run", self.path, "--input", data, "--output", results, "--stream")
                (found,) = load_arrays(results, "output")
                self.assert_close(found, expected, name.split("_")[-1])

    def test_quantized_models(self):
        logging.disable(logging.WARNING)  # quantize_static's advice.
        gains = {"int8": [], "auto": []}
        for entry in self.manifest:
            if not entry["kind"].startswith("float"):
                continue
            with self.subTest(entry["name"]):
                folder = self.folder / entry["name"]
                folder.mkdir()
                model = Model(entry, folder)
                self.assertGreater(model.score_export(model.float), 80)
                static = model.score_export(model.quantize_static())
                row = f"| {entry['name']} | {static:.1f} |"
                for recipe, own in gains.items():
                    path, export, wide = model.quantize(recipe)
                    ours, theirs = model.score(model.run(path)), model.score_export(export)
                    integer, floating = export.layers()
                    row += f" {ours:.1f} | {theirs:.1f} | {integer} of {integer + floating} |"
                    own.append(theirs - static)
                    if model.links and ours < LOST_STREAM_DB:
                        ours = model.score(model.run(path, stream=False))
                        theirs = model.score_export(export, stream=False)
                    with self.subTest(recipe):
                        self.assertGreater(theirs, ours - 1)
                        self.assertLessEqual(floating, wide)
                print(row, flush=True)
        for recipe, own in gains.items():
            print(f"{recipe}: mean gain {np.mean(own):.1f} dB, median {np.median(own):.1f} dB")
            self.assertGreater(np.mean(own), 4)


if __name__ == "__main__":
    if not CORPUS.is_dir():
        sys.exit(77)  # Skipped.
    unittest.main()
