"""Normalization and label names come from a model's metadata, and an export keeps all of it."""

import io
import unittest
import zipfile

import flatbuffers
import numpy as np
import soundfile
from ai_edge_litert import schema_py_generated as schema
from command import CommandTest
from PIL import Image
from tflite_models import Tflite, make, run_litert

MEAN, STD = [120.0, 110.5, 100.0], [60.0, 50.0, 40.0]
FILES = {"names.txt": b"Red rose\r\ngrass\r\nsky\r\n", "licence.txt": b"Ours."}
COLOURS = {"red_rose": (250, 20, 10), "grass": (30, 200, 0), "sky": (0, 90, 240)}


def description(sample_rate=None):
    """As TensorFlow Lite's metadata schema numbers the fields."""
    builder = flatbuffers.Builder()

    def table(offsets, numbers=()):
        builder.StartObject(8)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for kind, slot, value in numbers:
            getattr(builder, f"Prepend{kind}Slot")(slot, value, 0)
        return builder.EndObject()

    def only(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    if sample_rate:
        audio = table({}, [("Uint32", 0, sample_rate)])
        given = table({3: table({1: audio}, [("Uint8", 0, 4)])})
    else:
        values = [builder.CreateNumpyVector(np.float32(v)) for v in (MEAN, STD)]
        given = table({4: only(table({1: table(dict(enumerate(values)))}, [("Uint8", 0, 1)]))})
    taken = table({6: only(table({0: builder.CreateString("names.txt")}, [("Int8", 2, 2)]))})
    subgraph = table({2: only(given), 3: only(taken)})
    builder.Finish(table({3: only(subgraph), 4: builder.CreateString("An author")}), b"M001")
    return bytes(builder.Output())


def description_in(path):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    entries = [entry for entry in model.metadata or [] if entry.name == b"TFLITE_METADATA"]
    return bytes(model.buffers[entries[0].buffer].data) if entries else None


class MetadataTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "m.tflite"
        for name, colour in COLOURS.items():
            (self.folder / "images" / name).mkdir(parents=True)
            Image.new("RGB", (4, 4), colour).save(self.folder / "images" / name / "0.png")
        self.sky = "images/sky/0.png"

    def save(self, text=None, shape=(1, 4, 4, 3), appended=False, files=FILES, **quantized):
        """Its scores are the means along the last axis."""
        net = Tflite()
        axes = net.constant(np.arange(1, len(shape) - 1, dtype=np.int32))
        flipped = net.op(
            "REVERSE_V2",
            [net.input(shape, **quantized), net.constant(np.int32([1]))],
            net.tensor(shape, **quantized),
        )
        y = net.op("MEAN", [flipped, axes], net.tensor((1, shape[-1]), **quantized))
        net.model.metadata.append(
            make("Metadata", name="TFLITE_METADATA", buffer=net.buffer(text or description()))
        )
        net.save(self.path, y)
        # Joining two files leaves offsets that count from the archive's own start.
        with zipfile.ZipFile(apart := io.BytesIO() if appended else self.path, "a") as archive:
            for name, contents in files.items():
                archive.writestr(name, contents, zipfile.ZIP_DEFLATED if contents[999:] else None)
        if appended:
            self.path.write_bytes(self.path.read_bytes() + apart.getvalue())

    def scores(self, model, *flags):
        return self.run_model(model, self.sky, *flags)[0].reshape(-1, 3).mean(0)

    def assert_normalized(self, model, *flags, atol=1e-5):
        expected = (np.array(COLOURS["sky"]) - MEAN) / STD
        np.testing.assert_allclose(self.scores(model, *flags), expected, atol=atol)

    def test_images_are_normalized_as_it_says_unless_a_flag_says_otherwise(self):
        self.save()
        self.octavo("convert", self.path, "-o", "m.octavo")
        for model in (self.path, "m.octavo"):
            self.assert_normalized(model)
            self.assert_normalized(model, "--resize", "cover")
            self.assert_normalized(model, "--outputs", "t3")
            np.testing.assert_allclose(self.scores(model, "--scale", "1/10"), [0, 9, 24], atol=1e-5)

    def test_a_uint8_input_takes_the_pixels_themselves(self):
        self.save(dtype="uint8", scale=0.02, zero_point=128)
        np.testing.assert_array_equal(self.scores(self.path), COLOURS["sky"])

    def test_sounds_are_resampled_to_its_rate(self):
        self.save(description(sample_rate=8000), shape=(1, 800, 1))
        soundfile.write(self.folder / "s.wav", np.zeros(16000), 16000)
        self.assertEqual(len(self.run_model(self.path, "s.wav")[0]), 10)

    def test_classes_are_found_by_name(self):
        for appended in (False, True):
            self.save(appended=appended)
            names = self.json("inspect", self.path)["outputs"][0]["labels"]
            self.assertEqual(names, ["Red rose", "grass", "sky"])
        self.assertIn("3 labels: Red rose, grass, sky", self.octavo("inspect", self.path).stdout)
        verify = ("verify", self.path, self.path, "--data", "images", "--labels", "images")
        self.assertEqual(self.json(*verify)["float_accuracy"], 1)
        (self.folder / "images" / "grass").rename(self.folder / "images" / "lawn")
        self.refused("no class named 'lawn'", *verify)
        (self.folder / "images" / "lawn" / "0.png").unlink()
        self.assertEqual(self.json(*verify)["float_accuracy"], 1)

    def test_a_damaged_or_endless_label_file_is_passed_over(self):
        self.save()
        self.path.write_bytes(self.path.read_bytes().replace(b"grass", b"glass"))
        self.assertEqual(self.json("inspect", self.path)["outputs"][0].get("labels", []), [])
        self.save(files={"names.txt": b"\n" * 16_000_000 + b"last"})
        self.assertEqual(len(self.json("inspect", self.path)["outputs"][0].get("labels", [])), 0)

    def test_an_export_keeps_it_whole(self):
        self.save(appended=True)
        flags = ("--calibration", "images", "--recipe", "int8", "--io", "uint8")
        self.octavo("quantize", self.path, *flags, "-o", "q.octavo")
        self.octavo("convert", "q.octavo", "-o", path := self.folder / "q.tflite")
        self.assertEqual(description_in(path), description())
        with zipfile.ZipFile(path) as archive:
            self.assertEqual({name: archive.read(name) for name in archive.namelist()}, FILES)
        self.assertEqual(run_litert(path, [np.zeros((1, 4, 4, 3), np.uint8)])[0].shape, (1, 3))
        self.assert_normalized(path, "--dequantize", atol=0.03)
        self.assertEqual(len(self.json("inspect", path)["outputs"][0]["labels"]), 3)

    def test_a_header_spends_no_flash_on_it(self):
        self.save()
        for name in ("m.octavo", "m.h"):
            self.octavo("convert", self.path, "-o", name)
        self.assertIn(FILES["licence.txt"], (self.folder / "m.octavo").read_bytes())
        header = "".join((self.folder / "m.h").read_text().split())
        self.assertIn(",".join(map(str, b"OCTV")), header)
        self.assertNotIn(",".join(map(str, FILES["licence.txt"])), header)

    def test_it_is_left_out_if_it_is_of_other_tensors_or_damaged(self):
        self.save()
        self.octavo("convert", self.path, "-o", "m.octavo")
        for model in (self.path, "m.octavo"):
            self.octavo("convert", model, "--outputs", "t3", "-o", "part.tflite")
            self.assertIsNone(description_in(self.folder / "part.tflite"))
        self.save(description()[:-20] + b"\xff" * 20)
        self.refused(
            "does not say how it takes pixels", "run", self.path, "--input", self.sky, "-o", "o.npz"
        )


if __name__ == "__main__":
    unittest.main()
