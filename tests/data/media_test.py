"""Images and sounds, as cameras, editors and recorders save them."""

import struct
import unittest
import zlib

import numpy as np
import soundfile
from models import CopyingTest, sqnr
from PIL import Image, ImageOps

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (6, 8, 3), np.uint8)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def orientation(number):
    exif = Image.Exif()
    exif[0x0112] = number
    return exif


class ImagesTest(CopyingTest):
    def pixels(self, path):
        return self.read(path, "--scale", "1")

    def test_every_kind(self):
        self.copier(1, 3, 6, 8)
        self.write("p/.DS_Store", "x")
        self.write("p/Thumbs.db", "x")
        image = Image.fromarray(PIXELS)
        image.save(self.folder / "p/1.BMP")
        image.convert("RGBA").save(self.folder / "p/2.PNG")
        image.save(self.folder / "p/3.webp", lossless=True)
        image.quantize().save(self.folder / "p/4.png")
        Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save(self.folder / "p/10.png")
        expected = [PIXELS] * 4 + [PIXELS[..., [0, 0, 0]]]
        np.testing.assert_array_equal(self.pixels("p"), np.transpose(expected, (0, 3, 1, 2)))
        image.convert("CMYK").save(self.folder / "a.jpg", quality=100)
        np.testing.assert_allclose(self.pixels("a.jpg")[0], PIXELS.transpose(2, 0, 1), atol=3)

    def test_16_bit_values_are_scaled(self):
        self.copier(1, 6, 8, 3)
        for colour_type, channels in ((0, 1), (4, 2), (2, 3), (6, 4)):
            values = RANDOM.integers(0, 65536, (6, 8, channels)).astype(">u2")
            header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 6, 16, colour_type, 0, 0, 0))
            rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in values))
            self.write(
                "a.png",
                b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", rows) + png_chunk(b"IEND", b""),
            )
            expected = values[..., [0, 0, 0] if channels < 3 else [0, 1, 2]] / 257
            np.testing.assert_allclose(self.pixels("a.png")[0], expected, rtol=1e-6)

    def test_each_is_turned_upright(self):
        self.copier(1, 6, 8, 3)
        for number in range(1, 9):
            stored = Image.fromarray(PIXELS if number < 5 else PIXELS.swapaxes(0, 1))
            for name in ("a.jpg", "a.png", "a.webp"):
                options = {"quality": 100, "subsampling": 0, "lossless": True}
                stored.save(self.folder / name, exif=orientation(number), **options)
                with Image.open(self.folder / name) as image:
                    upright = np.asarray(ImageOps.exif_transpose(image))
                np.testing.assert_allclose(self.pixels(name)[0], upright, atol=1)

    def test_an_orientation_may_follow_the_pixels(self):
        self.copier(1, 300, 300, 3)
        pixels = RANDOM.integers(0, 256, (300, 300, 3), np.uint8)
        Image.fromarray(pixels).save(self.folder / "a.png")
        plain = (self.folder / "a.png").read_bytes()
        chunk = png_chunk(b"eXIf", orientation(3).tobytes().removeprefix(b"Exif\0\0"))
        path = self.write("a.png", plain[:-12] + chunk + plain[-12:])
        np.testing.assert_array_equal(self.pixels(path)[0], pixels[::-1, ::-1])

    def test_one_that_is_cut_short_is_refused(self):
        self.copier(1, 6, 8, 3)
        for name in ("a.png", "a.jpg", "a.webp", "a.bmp"):
            Image.fromarray(RANDOM.integers(0, 256, (64, 64, 3), np.uint8)).save(self.folder / name)
            whole = (self.folder / name).read_bytes()
            self.write(name, whole[: len(whole) * 3 // 4])
            self.unread(f"{name}: the image is cut short", name, "--scale", "1")

    def test_a_float_input_needs_to_be_told_the_scale(self):
        self.copier(1, 6, 8, 3)
        Image.fromarray(PIXELS).save(self.folder / "a.png")
        for choice in ("--scale 1/255", "--mean 127.5 --std 127.5", "--scale 1 for 0 to 255"):
            self.unread(choice, "a.png")
        flags = ("--calibration", "a.png", "--resize", "cover", "-o", "m.octavo")
        self.refused("does not say how it takes pixels", "quantize", "copy.onnx", *flags)

    def test_preprocessing_is_recorded(self):
        self.copier(1, 6, 8, 3)
        image = Image.fromarray(RANDOM.integers(0, 256, (20, 30, 3), np.uint8))
        image.save(self.write("p/0/a.png", ""))
        image.rotate(180).save(self.write("p/2/a.png", ""))
        flags = ("--scale", "1/255", "--mean", "-1,0,-2", "--std", "2", "--channels", "bgr")
        resized = np.asarray(image.resize((8, 6), Image.BILINEAR))
        expected = (resized[..., ::-1] / 255 + [1, 0, 2]) / 2
        np.testing.assert_allclose(self.read("p", *flags)[0], expected, atol=0.003)
        self.octavo("calibrate", "copy.onnx", "--calibration", "p", "-o", "m.stats", *flags)
        self.octavo("quantize", "copy.onnx", "--statistics", "m.stats", "-o", "m.octavo")
        self.assertIn("scale=1/255", self.json("inspect", "m.octavo")["preprocessing"])
        made = self.octavo("quantize", "copy.onnx", "--calibration", "p", "-o", "m.octavo", *flags)
        self.assertNotIn("Top-1", made.stdout)
        largest = [
            self.json("verify", *models, "--data", "p")["outputs"][0]["max_abs_error"]
            for models in (("copy.onnx", "m.octavo"), ("m.octavo", "copy.onnx"))
        ]
        self.assertEqual(largest[0], largest[1])
        self.octavo("convert", "m.octavo", "-o", "m.tflite")
        self.octavo("convert", "copy.onnx", "-o", "float.tflite", *flags)
        for model in ("m.octavo", "m.tflite", "float.tflite"):
            np.testing.assert_allclose(self.read("p", model=model)[0], expected, atol=0.01)


def tone(rate):
    """A second of it. It stays above zero, where the model copies it."""
    return 0.4 + 0.3 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)


class SoundsTest(CopyingTest):
    def test_channels_are_averaged_and_the_last_window_is_padded(self):
        self.copier(1, 4)
        frames = (np.arange(6)[:, None] * [0, 8192 // 2]).astype(np.int16)
        soundfile.write(self.folder / "a.wav", frames, 16000)
        np.testing.assert_array_equal(self.read("a.wav") * 16, [[0, 1, 2, 3], [4, 5, 0, 0]])

    def test_every_kind(self):
        self.copier(1, 16000)
        for name, container, encoding, decibels in (
            ("a.wav", "WAV", "PCM_24", 120),
            ("a.wav", "WAVEX", "FLOAT", 120),
            ("a.wav", "WAV", "ULAW", 35),
            ("a.wav", "RF64", "PCM_16", 80),
            ("a.flac", "FLAC", "PCM_16", 80),
            ("a.aiff", "AIFF", "PCM_16", 80),
            ("a.ogg", "OGG", "VORBIS", 15),
            ("a.mp3", "MP3", "MPEG_LAYER_III", 15),
        ):
            with self.subTest(container, encoding=encoding):
                soundfile.write(self.folder / name, tone(16000), 16000, encoding, format=container)
                self.assertGreater(sqnr(tone(16000), self.read(name)[0]), decibels)

    def test_one_that_is_cut_short_is_refused(self):
        self.copier(1, 16000)
        for name in ("a.wav", "a.flac"):
            soundfile.write(self.folder / name, tone(16000), 16000)
            whole = (self.folder / name).read_bytes()
            self.unread("cut short", self.write(name, whole[: len(whole) // 2]))

    def test_sample_rates_are_not_mixed(self):
        self.copier(1, 16000)
        for rate in (16000, 44100):
            soundfile.write(self.write(f"s/{rate}.wav", ""), tone(rate), rate)
        self.unread("s/16000.wav is at 16000 Hz and s/44100.wav at 44100 Hz", "s")
        inner = np.s_[200:-200]  # The filter rings where the sound starts and stops.
        for found in self.read("s", "--sample-rate", 16000):
            self.assertGreater(sqnr(tone(16000)[inner], found[inner]), 70)
        quantize = ("quantize", "copy.onnx", "--calibration", "s/16000.wav", "-o", "m.octavo")
        self.octavo(*quantize)
        self.unread("calibration data is at 16000 Hz", "s/44100.wav", model="m.octavo")
        self.octavo(*quantize, "--sample-rate", 16000)
        (found,) = self.read("s/44100.wav", model="m.octavo")
        self.assertGreater(sqnr(tone(16000)[inner], found[inner]), 45)


if __name__ == "__main__":
    unittest.main()
