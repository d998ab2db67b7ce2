"""The models in MediaPipe's wheel, against MediaPipe itself."""

import unittest
from pathlib import Path

import mediapipe
import numpy as np
from command import CommandTest
from mediapipe.python import packet_creator, packet_getter
from mediapipe.tasks.python import BaseOptions, vision
from mediapipe.tasks.python.metadata.metadata import MetadataDisplayer
from PIL import Image, ImageDraw, ImageFilter

MODELS = {path.stem: path for path in Path(mediapipe.__file__).parent.glob("modules/*/*.tflite")}
GRAPH = """
input_stream: "image"
node {{ calculator: "ImageToTensorCalculator" input_stream: "IMAGE:image"
  output_stream: "TENSORS:in"
  options {{ [mediapipe.ImageToTensorCalculatorOptions.ext] {{
    output_tensor_width: {width} output_tensor_height: {height}
    output_tensor_float_range {{ min: 0 max: 1 }} }} }} }}
node {{ calculator: "TfLiteCustomOpResolverCalculator" output_side_packet: "OP_RESOLVER:resolver" }}
node {{ calculator: "InferenceCalculator" input_stream: "TENSORS:in" output_stream: "TENSORS:out"
  input_side_packet: "OP_RESOLVER:resolver"
  options {{ [mediapipe.InferenceCalculatorOptions.ext] {{
    model_path: "{path}" delegate {{ xnnpack {{ }} }} }} }} }}
"""
SPLIT = """
node {{ calculator: "SplitTensorVectorCalculator" input_stream: "out" {streams}
  options {{ [mediapipe.SplitVectorCalculatorOptions.ext] {{ {ranges} }} }} }}
"""
OUTPUT = """
node {{ calculator: "TensorsToFloatsCalculator" input_stream: "TENSORS:out_{i}"
  output_stream: "FLOATS:floats_{i}" }}
"""


def draw_face(width, height, seed=0):
    """Crude, but the models find it. Each seed has other colours and another tilt."""
    random = np.random.default_rng(seed)
    image = Image.new("RGB", (100, 100), tuple(random.integers(0, 256, 3)))
    draw, skin = (
        ImageDraw.Draw(image),
        tuple(int(v * random.uniform(0.8, 1)) for v in (240, 190, 160)),
    )
    draw.ellipse((5, 80, 95, 150), tuple(random.integers(0, 256, 3)))
    draw.ellipse((22, 6, 78, 60), (50, 30, 20))
    draw.ellipse((25, 15, 75, 87), skin)
    for x in (38, 62):
        draw.line((x - 7, 35, x + 7, 35), (50, 30, 20), 2)
        draw.ellipse((x - 6, 39, x + 6, 45), "white")
        draw.ellipse((x - 3, 39, x + 3, 45), (40, 30, 30))
    draw.polygon((50, 46, 45, 60, 55, 60), tuple(v - 35 for v in skin))
    draw.ellipse((40, 67, 60, 74), (170, 70, 70))
    image = image.resize((width, height)).rotate(random.uniform(-15, 15), Image.BILINEAR)
    return image.filter(ImageFilter.GaussianBlur(1))


def run_mediapipe(path, pixels, count):
    config = GRAPH.format(path=path, height=pixels.shape[0], width=pixels.shape[1])
    config += SPLIT.format(
        streams=" ".join(f'output_stream: "out_{i}"' for i in range(count)),
        ranges=" ".join(f"ranges {{ begin: {i} end: {i + 1} }}" for i in range(count)),
    )
    config += "".join(OUTPUT.format(i=i) for i in range(count))
    graph, results = mediapipe.CalculatorGraph(graph_config=config), {}
    for i in range(count):
        graph.observe_output_stream(
            f"floats_{i}",
            lambda name, packet: results.update({name: packet_getter.get_float_list(packet)}),
        )
    graph.start_run()
    frame = packet_creator.create_image_frame(pixels, image_format=mediapipe.ImageFormat.SRGB)
    graph.add_packet_to_input_stream("image", frame.at(0))
    graph.close()
    return [np.array(results[f"floats_{i}"]) for i in range(count)]


class MediaPipeTest(CommandTest):
    def test_each_model_and_its_export_give_what_mediapipe_does(self):
        self.assertEqual(len(MODELS), 14)
        for name, path in MODELS.items():
            _, height, width, _ = self.json("inspect", path)["inputs"][0]["shape"]
            (face := draw_face(width, height)).save(self.folder / "face.png")
            ours = self.run_model(path, "face.png", "--scale", "1/255")
            self.octavo("convert", path, "-o", export := self.folder / "m.tflite")
            expected = run_mediapipe(path, np.array(face), len(ours))
            exported = run_mediapipe(export, np.array(face), len(ours))
            for run, again, theirs in zip(ours, exported, expected, strict=True):
                with self.subTest(name):
                    # Under the same kernels only the translation differs. Ours sum in other orders.
                    np.testing.assert_allclose(again, theirs, atol=1e-5 * np.abs(theirs).max())
                    error = np.linalg.norm(run.ravel() - theirs)
                    self.assertLess(error, 1e-3 * np.linalg.norm(theirs))

    def test_a_quantized_segmenter_serves_its_task_library(self):
        (self.folder / "faces").mkdir()
        for seed in range(1, 33):
            draw_face(256, 256, seed).save(self.folder / "faces" / f"{seed}.png")
        source, export = MODELS["selfie_segmentation"], self.folder / "m.tflite"
        self.octavo("quantize", source, "--calibration", "faces", "-o", export)
        first, second = (MetadataDisplayer.with_model_file(str(path)) for path in (source, export))
        self.assertEqual(first.get_metadata_json(), second.get_metadata_json())
        self.assertEqual(second.get_associated_file_buffer("labels.txt").strip(), b"selfie")

        masks = []
        image = mediapipe.Image(mediapipe.ImageFormat.SRGB, np.array(draw_face(256, 256)))
        for path in (source, export):
            options = vision.ImageSegmenterOptions(BaseOptions(str(path)))
            with vision.ImageSegmenter.create_from_options(options) as segmenter:
                self.assertEqual(segmenter.labels, ["selfie"])
                masks.append(segmenter.segment(image).confidence_masks[0].numpy_view() > 0.5)
        self.assertTrue(0.1 < masks[0].mean() < 0.9)
        self.assertGreater((masks[0] == masks[1]).mean(), 0.98)


if __name__ == "__main__":
    unittest.main()
