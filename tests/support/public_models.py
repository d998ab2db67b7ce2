"""Exports public models as their users would, with samples from the corpus.

Each is made once, into build/models/public/NAME: an .onnx file for each exporter, and the folders
`calibration` and `evaluation` with one .npz for each sample.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx_models import ROOT
from PIL import Image

sys.path.append(str(ROOT))
from bench import encoder_data, models, speech, texts

EXPORTERS = ("dynamo", "torchscript")
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def _files(part, count):
    files = sorted((encoder_data.PICTURES / part).iterdir())
    return [Image.open(file).convert("RGB") for file in files[:: len(files) // count][:count]]


class Ports(torch.nn.Module):
    """A transformers model that takes its inputs in order, and gives the named outputs."""

    def __init__(self, model, inputs, outputs):
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *inputs):
        results = self.model(**dict(zip(self.inputs, inputs, strict=True)))
        return tuple(results[name] for name in self.outputs)


class Public:
    """`axes` has the open axes of each input, and `outputs` the outputs' names."""

    def folder(self):
        return models.MADE / "public" / type(self).__name__.lower()

    def samples(self, split):
        folder = self.folder() / split
        if not folder.exists():
            encoder_data.write_samples(folder, self.make_samples(encoder_data.SPLITS[split]))
        return folder

    def file(self, exporter):
        folder = self.folder() / exporter
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                self.export(exporter, Path(scratch, "model.onnx"))
                shutil.copytree(scratch, folder, copy_function=shutil.move)
        return folder / "model.onnx"

    def export(self, exporter, path):
        sample = encoder_data.read_samples(self.samples("calibration"))[0]
        # Tracing drops a batch of one.
        example = tuple(torch.from_numpy(np.concatenate([sample[x]] * 2)) for x in self.axes)
        options = {"input_names": [*self.axes], "output_names": [*self.outputs]}
        module = self.load()
        if exporter == "torchscript":  # As Optimum calls it.
            options |= {"dynamo": False, "opset_version": 17, "dynamic_axes": self.axes}
        else:
            shapes = tuple(self.axes.values())
            options["dynamic_shapes"] = (shapes,) if isinstance(module, Ports) else shapes
        torch.onnx.export(module.eval(), example, path, verbose=False, **options)


class ResNet(Public):
    def __init__(self):
        self.axes, self.outputs = {"image": {0: "batch"}}, ["logits"]

    def load(self):
        return timm.create_model("resnet18.a1_in1k", pretrained=True)

    def make_samples(self, part):
        config = timm.get_pretrained_cfg("resnet18.a1_in1k").to_dict()
        transform = timm.data.create_transform(**timm.data.resolve_data_config({}, config))
        return ({"image": transform(image)[None].numpy()} for image in _files(part, 32))


class Detr(Public):
    repository = "facebook/detr-resnet-50"

    def __init__(self):
        self.axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
        self.outputs = ["logits", "pred_boxes"]

    def load(self):
        model = transformers.AutoModelForObjectDetection.from_pretrained(self.repository)
        return Ports(model, self.axes, self.outputs)

    def make_samples(self, part):
        size = {"shortest_edge": 256, "longest_edge": 384}
        processor = transformers.AutoImageProcessor.from_pretrained(self.repository, size=size)
        for image in _files(part, 16):
            yield {"pixel_values": processor(image, return_tensors="np")["pixel_values"]}


class Wav2Vec2(Public):
    repository = "facebook/wav2vec2-base-960h"

    def __init__(self):
        self.axes, self.outputs = {"input_values": {0: "batch", 1: "samples"}}, ["logits"]

    def load(self):
        model = transformers.AutoModelForCTC.from_pretrained(self.repository)
        return Ports(model, self.axes, self.outputs)

    def make_samples(self, part):
        extractor = transformers.AutoFeatureExtractor.from_pretrained(self.repository)
        for clip in np.split(speech.noisy(part, 32), 16):
            yield dict(extractor(clip, sampling_rate=speech.RATE, return_tensors="np"))


class T5(Public):
    repository = "google-t5/t5-small"

    def __init__(self):
        self.axes = {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "attention_mask")}
        self.outputs = ["last_hidden_state"]

    def load(self):
        # The default exporter fails on its other forms of attention.
        model = transformers.T5EncoderModel.from_pretrained(
            self.repository, attn_implementation="eager"
        )
        return Ports(model, self.axes, self.outputs)

    def make_samples(self, part):
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.repository)
        for text in encoder_data.natural_texts(part)[::3]:
            yield dict(tokenizer(text, truncation=True, max_length=64, return_tensors="np"))


class Piper(Public):
    """The whole voice. The samples are what its vocoder reads, from the part before it."""

    def export(self, exporter, path):
        shutil.copy(hf_hub_download("rhasspy/piper-voices", VOICE), path)

    def latent(self):
        nodes = onnx.load(self.file("published")).graph.node
        return next(node.input[0] for node in nodes if node.name == "/dec/conv_pre/Conv")

    def make_samples(self, part):
        config = Path(hf_hub_download("rhasspy/piper-voices", VOICE + ".json"))
        codes = json.loads(config.read_text())["phoneme_id_map"]
        model, name = onnx.load(self.file("published")), self.latent()
        model.graph.output[0].CopyFrom(onnx.helper.make_empty_tensor_value_info(name))
        onnxruntime.set_seed(1)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        for text in texts.sentences(part)[:16]:
            command = ["espeak-ng", "-q", "--ipa", "-v", "en-us", "--stdin"]
            phonemes = subprocess.check_output(command, input=" ".join(text.split()[:4]), text=True)
            ids = [codes[x][0] for x in "_".join(["^", *phonemes.strip(), "$"]) if x in codes]
            scales = np.float32([0.667, 1, 0.8])
            inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": scales}
            yield {"input_0": session.run(None, inputs)[0]}
