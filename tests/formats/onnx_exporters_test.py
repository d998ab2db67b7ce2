"""Real models from PyTorch's exporters and from Hugging Face, against ONNX Runtime."""

import json
import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from onnx_models import ROOT, TestCase, nodes, octavo, operators, run, run_oracle

MINILM = "Xenova/all-MiniLM-L6-v2"
LENGTH = 64
PADDING = 0


def peak_bytes(*arguments):
    """From a small process, since a child starts with its parent's peak."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, os.environ["OCTAVO"], *map(str, arguments)]
    return 1024 * int(subprocess.check_output(command))


class Vision(TestCase):
    def check_exports(self, name, pretrained):
        torch.manual_seed(1)
        model = timm.create_model(name, pretrained=pretrained)
        if not pretrained:  # Fresh statistics let the signal die out, and any result would match.
            model.train()
            for layer in model.modules():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    layer.momentum = None
            with torch.no_grad():
                model(torch.randn(4, 3, 224, 224))
        image = torch.randn(1, 3, 224, 224)
        for dynamo in True, False:
            with self.subTest(dynamo=dynamo):
                torch.onnx.export(model.eval(), (image,), self.path, dynamo=dynamo, verbose=False)
                self.assert_matches(self.path, [image.numpy()], tolerance=1e-4)
                found = operators(self.path)
                self.assertEqual(found.count("transpose"), 1)
        return found

    def test_resnet18(self):
        self.check_exports("resnet18.a1_in1k", pretrained=True)

    def test_resnet50(self):
        self.check_exports("resnet50.a1_in1k", pretrained=True)
        with self.subTest("peak memory"):
            self.check_peak_memory()

    def check_peak_memory(self):
        if b"__asan_init" in Path(os.environ["OCTAVO"]).read_bytes():
            self.skipTest("AddressSanitizer's own memory would be counted")
        peak = peak_bytes("convert", self.path, "-o", self.folder / "model.octavo")
        print(f"ResNet-50 converts in {peak / self.path.stat().st_size:.2f} times its size")
        self.assertLess(peak, 3 * self.path.stat().st_size)

    def test_mobilenet_v3(self):
        self.assertIn("hard_swish", self.check_exports("mobilenetv3_large_100", pretrained=False))

    def test_efficientnet(self):
        self.assertIn("silu", self.check_exports("efficientnet_b0", pretrained=False))


class Sequence(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, steps, *state):
        if not state:
            return self.layer(steps)[0]
        output, (hidden, cell) = self.layer(steps, state)
        return output, hidden, cell


class Recurrent(TestCase):
    def check(self, layer, *state):
        steps, samples = torch.randn(1, 16, 10), self.folder / "samples.npy"
        np.save(samples, torch.randn(64, 1, 16, 10).numpy())
        links = ["--stream", "--state-link", "1=1", "--state-link", "2=2"] if state else []
        quantized = self.folder / "model.octavo"
        for dynamo in True, False:
            with self.subTest(dynamo=dynamo):
                model, inputs = Sequence(layer).eval(), (steps, *state)
                torch.onnx.export(model, inputs, self.path, dynamo=dynamo, verbose=False)
                self.assert_matches(self.path, [x.numpy() for x in inputs], tolerance=1e-5)
                flags = ["--calibration", samples, "--recipe=int8", "--min-sqnr", 28, *links]
                octavo("quantize", self.path, *flags, "-o", quantized)
                self.assertIn(layer.mode.lower(), operators(quantized))
                self.assertNotIn("float32", {node["type"] for node in nodes(quantized)})

    def test_each_kind_quantizes_in_one_command(self):
        torch.manual_seed(1)
        self.check(torch.nn.LSTM(10, 24, batch_first=True))
        self.check(torch.nn.LSTM(10, 24, batch_first=True), *torch.randn(2, 1, 1, 24))
        self.check(torch.nn.GRU(10, 24, batch_first=True))
        self.check(torch.nn.LSTM(10, 24, batch_first=True, bidirectional=True))


def word_pieces(sentence, vocabulary):
    for word in re.findall(r"[a-z0-9]+|[!-~]", sentence.lower()):
        prefix = ""
        while word:
            length = max(n for n in range(1, len(word) + 1) if prefix + word[:n] in vocabulary)
            yield prefix + word[:length]
            word, prefix = word[length:], "##"


def encode_sentences():
    """The prose of the licence and of a manual page, as [sample, 1, token] for each input."""
    text = (ROOT / "LICENSE").read_text() + (ROOT / "docs" / "onnx.md").read_text()
    sentences = [" ".join(s.split()) for s in text.split(". ") if "|" not in s and len(s) > 20]
    tokenizer = json.loads(Path(hf_hub_download(MINILM, "tokenizer.json")).read_text())
    vocabulary = tokenizer["model"]["vocab"]
    ids = np.zeros((len(sentences), 1, LENGTH), np.int64)
    for row, sentence in zip(ids, sentences, strict=True):
        tokens = ["[CLS]", *list(word_pieces(sentence, vocabulary))[: LENGTH - 2], "[SEP]"]
        row[0, : len(tokens)] = [vocabulary[token] for token in tokens]
    return [ids, np.int64(ids != PADDING), np.zeros_like(ids)]


class MiniLm(TestCase):
    def test_float_and_int16(self):
        shutil.copy(Path(hf_hub_download(MINILM, "onnx/model.onnx")), self.path)
        shape = ["--input-shape", f"input_ids=1x{LENGTH}"]
        inputs = encode_sentences()
        self.assert_matches(self.path, [x[-1] for x in inputs], *shape, tolerance=1e-4)
        found = operators(self.path, *shape)
        self.assertEqual((found.count("layer_norm"), found.count("gelu")), (13, 6))

        samples, quantized = self.folder / "samples.npz", self.folder / "model.octavo"
        np.savez(samples, **{f"input_{i}": x[0::2][:24] for i, x in enumerate(inputs)})
        flags = ["--calibration", samples, "--recipe", "int16", "--json"]
        report = json.loads(octavo("quantize", self.path, "-o", quantized, *shape, *flags))
        self.assertTrue(report["passed"])
        cosines = []
        for sample in list(zip(*inputs, strict=True))[1::2][-16:]:
            states = run_oracle(self.path, sample)[0], run(quantized, sample)[0]
            a, b = (sample[1][0] @ state[0] for state in states)
            cosines.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
        print(f"MiniLM under int16: cosine at least {min(cosines):.4f} on {len(cosines)} sentences")
        self.assertGreater(min(cosines), 0.999)

    def test_one_quantized_file_has_the_bits_of_a_fixed_one_at_every_length(self):
        shutil.copy(Path(hf_hub_download(MINILM, "onnx/model.onnx")), self.path)
        natural, every, results = (self.folder / name for name in ("natural", "every", "results"))
        for folder in natural, every, results:
            folder.mkdir()
        for index, sample in enumerate(zip(*encode_sentences(), strict=True)):
            length = sample[1].sum()
            np.savez(natural / f"{index}.npz", *(x[:, :length] for x in sample))
        model = self.folder / "model.octavo"
        octavo("quantize", self.path, "--calibration", natural, "-o", model)

        words = np.random.default_rng(1).integers(1000, 30000, (1, 512))
        samples = [[x[:, :n] for x in (words, words**0, 0 * words)] for n in range(2, 513)]
        for index, sample in enumerate(samples):
            np.savez(every / f"{index}.npz", *sample)
        octavo("run", model, "--input", every, "-o", f"{results}/")
        for index, sample in enumerate(samples):
            (fixed,) = run(model, sample, "--input-shape", f"input_ids=1x{index + 2}")
            np.testing.assert_array_equal(
                np.load(results / f"{index:03}.npz")["output_0"][0], fixed
            )


if __name__ == "__main__":
    unittest.main()
