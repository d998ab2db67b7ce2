"""Modules and data loaders of PyTorch, given to the Python package."""

import tempfile
import unittest
from pathlib import Path

import numpy as np
import octavo
import timm
import torch
from onnx_models import nodes, sqnr
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(8, 8, 3, padding=1) for _ in range(2))
        self.norm, self.act = nn.BatchNorm2d(8), nn.Tanh()

    def forward(self, x):
        return self.act(x + self.conv2(self.act(self.norm(self.conv1(x)))))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.layer1 = nn.Conv2d(3, 8, 3), nn.Sequential(Block())
        self.drop, self.fc = nn.Dropout(), nn.Linear(8 * 6 * 6, 5)

    def forward(self, image, mask=None):
        image = image if mask is None else image * mask.view_as(image)
        return self.fc(self.drop(self.layer1(self.stem(image)).flatten(1)))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.mix = nn.Embedding(50, 16), nn.Linear(16, 16)
        self.norm, self.head = nn.LayerNorm(16), nn.Linear(16, 4)

    def forward(self, ids, mask=None, labels=None):
        states = self.norm(self.mix(self.words(ids))) * mask[..., None]
        return {"tags": self.head(states), "states": states}


class TorchTest(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(1)
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory()), "model.octavo")

    def nodes(self, model):
        model.save(self.path)
        return {node["name"]: node for node in nodes(self.path)}

    def assert_same(self, model, module, *inputs):
        with torch.no_grad():
            expected = module.eval()(*inputs)
        expected = expected.values() if isinstance(expected, dict) else [expected]
        found = octavo.Interpreter(model).invoke(*(x.numpy() for x in inputs))
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)

    def test_a_classifier_with_a_shuffled_loader_and_a_rule(self):
        module, images = Classifier(), torch.randn(200, 3, 8, 8)
        with torch.no_grad():
            expected = module.eval()(images)
        module.train().drop.eval()
        labels = expected.argmax(1)
        loader = DataLoader(TensorDataset(images[:100], labels[:100]), 16, shuffle=True)
        settings = {"ignore": ["layer1.0.conv1"]}
        quantized, report = octavo.quantize(module, loader, settings=settings)
        self.assertTrue(report.passed)
        self.assertEqual(report.float_accuracy, 1)
        self.assertEqual((module.layer1.training, module.drop.training), (True, False))
        found = self.nodes(quantized)
        types = [found[name]["type"] for name in ("stem", "layer1.0.conv1", "layer1.0.conv2", "fc")]
        self.assertEqual(types, ["int8", "float32", "int8", "int8"])
        self.assertLessEqual({"layer1.0.act", "layer1.0.act#2", "layer1.0.add"}, set(found))
        self.assertIn("layer1.0.conv2", [layer["name"] for layer in report.details["layers"]])

        unseen = DataLoader(TensorDataset(images[100:], labels[100:]), 32)
        (scores,) = octavo.run(quantized, unseen)
        self.assertGreater(sqnr(expected[100:].numpy(), scores[:, 0]), 25)
        report = octavo.verify(module, quantized, unseen)
        self.assertEqual((report.samples, report.float_accuracy), (100, 1))

    def test_an_item_that_the_module_can_take_is_an_input(self):
        module, batch = Classifier(), [*torch.randn(2, 3, 3, 8, 8), torch.arange(3)]
        model = octavo.from_torch(module, batch)
        self.assertEqual([tensor.name for tensor in model.inputs], ["image", "mask"])
        self.assert_same(model, module, *batch[:2])

    def test_labels_that_would_broadcast_are_no_input(self):
        class Shifted(nn.Linear):
            def forward(self, x, shift=None):
                return super().forward(x if shift is None else x + shift)

        for size in 2, 3:
            model = octavo.from_torch(Shifted(size, 2), (torch.randn(size, size), torch.ones(size)))
            self.assertEqual([tensor.name for tensor in model.inputs], ["x"])

    def test_the_calls_within_a_module_are_named(self):
        module = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        found = self.nodes(octavo.from_torch(module, torch.randn(1, 5, 16)))
        self.assertEqual(found["self_attn.scaled_dot_product_attention"]["op"], "attention")
        self.assertEqual(found["self_attn.linear#2"]["op"], "fully_connected")
        self.assertEqual(found["norm1"]["op"], "layer_norm")

    def test_dicts_of_different_lengths_leave_an_axis_open(self):
        def batch(length):
            ids = torch.randint(50, (4, length))
            return {"labels": ids % 4, "mask": (ids > 5).float(), "ids": ids, "text": ["a"] * 4}

        module = Tagger()
        quantized, report = octavo.quantize(module, (batch(n) for n in range(1, 20)))
        self.assertTrue(report.passed)
        self.assertEqual([tensor.name for tensor in quantized.outputs], ["tags", "states"])
        self.assertEqual({x.open_shape for x in quantized.inputs}, {("batch", "ids_1")})
        self.assertLessEqual({"mix", "norm", "head"}, set(self.nodes(quantized)))
        model = octavo.from_torch(
            module, batch(5), open_axes={"ids": {1: "words"}, "mask": {1: "words"}}
        )
        longer = batch(33)
        self.assert_same(model, module, longer["ids"], longer["mask"])

    def test_a_module_for_one_sample_at_a_time(self):
        class Single(nn.Linear):
            def forward(self, *inputs):
                return super().forward(inputs[0].view(1, 6))

        module, sample = Single(6, 3), torch.randn(1, 2, 3)
        self.assert_same(octavo.from_torch(module, sample), module, sample)

    def test_a_recurrent_module_is_fine_tuned(self):
        class Reader(nn.Module):
            def __init__(self):
                super().__init__()
                self.lstm, self.head = nn.LSTM(4, 8, batch_first=True), nn.Linear(8, 3)

            def forward(self, steps):
                return self.head(self.lstm(steps)[0][:, -1])

        tuned, _ = octavo.finetune(Reader(), DataLoader(torch.randn(64, 5, 4), 8), epochs=1)
        self.assertEqual(self.nodes(tuned)["lstm"]["op"], "lstm")

    def test_every_layer_of_a_resnet_has_its_module_s_name(self):
        module = timm.create_model("resnet18")
        found = self.nodes(octavo.from_torch(module, torch.randn(1, 3, 32, 32)))
        layers = {n for n, x in module.named_modules() if isinstance(x, nn.Conv2d | nn.Linear)}
        self.assertEqual({name for name, node in found.items() if node["macs"] > 0}, layers)

    def test_mistakes_are_named(self):
        class Branching(nn.Module):
            def forward(self, x):
                return x if x.sum() > 0 else -x

        images = torch.randn(2, 3, 8, 8)
        for message, module, data in [
            ("needs samples", Classifier(), None),
            ("holds no samples", Classifier(), []),
            ("from_torch first", Classifier(), "images/"),
            (
                r"calibration\[0\]: Classifier fails on it: RuntimeError",
                Classifier(),
                images[:, :2],
            ),
            (r"the model reads \['image'\]", Classifier(), {"a": images, "b": images}),
            ("one batch size", Classifier(), (images, images[:1])),
            ("Branching: PyTorch cannot export it", Branching(), images),
        ]:
            with self.subTest(message), self.assertRaisesRegex(octavo.Error, message):
                octavo.quantize(module, data)


if __name__ == "__main__":
    unittest.main()
