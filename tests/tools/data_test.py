"""Data as people really save it. Models that copy their input show what was read."""

import unittest
import wave

import numpy as np
import onnx
from command import CommandTest
from onnx import helper
from PIL import Image, ImageOps

RANDOM = np.random.default_rng(0)


class DataTest(CommandTest):
    def copier(self, *shape, name="y"):
        ends = [[helper.make_tensor_value_info(end, 1, shape)] for end in ("x", name)]
        graph = helper.make_graph(
            [helper.make_node("Abs", ["x"], [name], name=name)], "copy", *ends
        )
        onnx.save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]),
            self.folder / "copy.onnx",
        )

    def read(self, data, *flags, model="copy.onnx"):
        return self.run_model(model, data, *flags)[0][:, 0]

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    def test_numpy_of_any_type_and_order(self):
        self.copier(1, 2, 3)
        values = RANDOM.integers(0, 100, (4, 2, 3))
        for kind in ("u1", ">i2", "i8", "f2", ">f8"):
            for order in "CF":
                np.save(self.folder / "a.npy", values.astype(kind, order=order))
                np.testing.assert_array_equal(self.read("a.npy"), values)
        np.savez_compressed(self.folder / "a.npz", x=values)
        np.testing.assert_array_equal(self.read("a.npz"), values)
        np.testing.assert_array_equal(
            self.read(self.write("a.bin", values.astype("f4").tobytes())), values
        )

    def test_channels_first_data_is_named(self):
        self.copier(1, 8, 6, 3)
        np.save(self.folder / "a.npy", np.zeros((5, 3, 8, 6)))
        self.refused("looks channels-first", "run", "copy.onnx", "--input", "a.npy", "-o", "o.npz")

    def test_tables_as_spreadsheets_save_them(self):
        self.copier(1, 3)
        for text in (
            "1.5,2,3\n4,5,6.25",
            "\ufeffa,b,c\r\n1.5,2,3\r\n\r\n4,5,6.25\r\n,,\r\n",
            "Readings 2026;;\nx;y;z\n1,5;2;3\n4;5;6,25\n",
            '"1,5","2",3\r4, 5 ,"6,25"\r',
            "x\ty\tz\r\n1,5\t2\t3\r\n4\t5\t6,25".encode("utf-16"),
            ",a,b,c\n0,1.5,2,3\n1,4,5,6.25\n",
            ",0,1,2\nfirst,1.5,2,3\nsecond,4,5,6.25\n",
            "2026,,\na,b,c\n1.5,2,3\n4,5,6.25\n",
            "# saved by NumPy\n1.5e0 2 3\n4 5 6.25\n",
        ):
            np.testing.assert_array_equal(
                self.read(self.write("a.CSV", text)), [[1.5, 2, 3], [4, 5, 6.25]]
            )
        for text, message in (
            ("1,2,3\n4,x,6", "line 2, column 2: found 'x'"),
            ("1,,3\n4,5,6", "line 1, column 2"),
            ("1,2,3\n4,5", "line 2 has 2 values"),
            ("1,2,3,4", "a label or an index"),
            ("0,1,2\n0.5,1,2", "could be a header"),
            ("1,2,3\n#N/A,2,3", "line 2, column 1: found '#N/A'"),
            ("#DIV/0!;2;3\n1;2;3", "line 1, column 1: found '#DIV/0!'"),
            ("NA,NA,3\n1,2,3", "line 1, column 1: found 'NA'"),
            (",,3\n1,2,3", "line 1, column 1: found ''"),
            ("5%,6%,7%\n1,2,3", "found '5%'"),
            ('"1,234.5","2,345.6",3\n1,2,3', "found '1,234.5'"),
            ('"1,234","2,500",3', "decimals or thousands"),
            ("1.234;2,5;3", "'1.234' on line 1 has a point and '2,5' on line 1 a comma"),
            ("cat\ndog", "the last is 'dog'"),
            ("1,2,3".encode("utf-32"), "not text in UTF-8 or UTF-16"),
        ):
            self.refused(
                message, "run", "copy.onnx", "--input", self.write("a.csv", text), "-o", "o.npz"
            )

    def test_a_single_column(self):
        self.copier(1, 1)
        for text in ("x\n5\n7,125", ",x\n0,5\n1,7.125", ",0\n0,5\n1,7.125"):
            np.testing.assert_array_equal(self.read(self.write("a.csv", text)), [[5], [7.125]])
        for text, message in (('x\n5\n""\n7', "line 3"), ("i,x\n0,5\n1,7", "an index")):
            self.refused(
                message, "run", "copy.onnx", "--input", self.write("a.csv", text), "-o", "o.npz"
            )

    def test_a_table_of_many_pieces(self):
        self.copier(1, 100)
        values = RANDOM.integers(0, 1000, (3000, 100))
        text = "\r\n".join("\t".join(map(str, row)) for row in values)
        for encoding in ("utf-8", "utf-16", "utf-16-be"):
            path = self.write("a.tsv", text.encode(encoding))
            np.testing.assert_array_equal(self.read(path), values)

    def test_a_folder_is_read_once_and_kept_from_outputs(self):
        self.copier(1, 3)
        np.save(self.write("s/a/x.npy", ""), [1, 2, 3])
        (self.folder / "s/a/loop").symlink_to("..")
        (self.folder / "link").symlink_to("s/a")
        np.testing.assert_array_equal(self.read("s"), [[1, 2, 3]])
        run = ("run", "copy.onnx", "--input", "s", "-o")
        for output in ("s/a/x.npy", "s/new.npz", "link/x.npy"):
            self.refused("one of the samples", *run, output)
        self.write("s/b.webp", "x")
        self.assertIn("s/b.webp", self.octavo(*run, "o.npz").stderr)

    def test_pictures_of_every_kind(self):
        self.copier(1, 3, 6, 8)
        pixels = RANDOM.integers(0, 256, (6, 8, 3), np.uint8)
        self.write("p/.DS_Store", "x")
        self.write("p/Thumbs.db", "x")
        Image.fromarray(pixels).save(self.folder / "p/1.BMP")
        Image.fromarray(pixels).convert("RGBA").save(self.folder / "p/2.PNG")
        Image.fromarray(pixels[..., 0].astype(np.uint16) * 257).save(self.folder / "p/10.png")
        expected = [pixels, pixels, pixels[..., [0, 0, 0]]]
        np.testing.assert_array_equal(self.read("p"), np.transpose(expected, (0, 3, 1, 2)))
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[0x0112] = orientation
            stored = pixels if orientation < 5 else pixels.swapaxes(0, 1)
            Image.fromarray(stored).save(
                self.folder / "a.jpg", exif=exif, quality=100, subsampling=0
            )
            with Image.open(self.folder / "a.jpg") as picture:
                upright = np.asarray(ImageOps.exif_transpose(picture))
            np.testing.assert_allclose(self.read("a.jpg")[0], upright.transpose(2, 0, 1), atol=3)

    def test_preprocessing_is_recorded_and_folders_are_labels(self):
        self.copier(1, 6, 8, 3)
        picture = Image.fromarray(RANDOM.integers(0, 256, (20, 30, 3), np.uint8))
        for name in ("p/0/a.png", "p/2/a.png"):
            picture.save(self.write(name, ""))
        flags = ("--scale", "1/255", "--mean", "-1,0,-2", "--std", "2", "--channels", "bgr")
        expected = (
            np.asarray(picture.resize((8, 6), Image.BILINEAR))[..., ::-1] / 255 + [1, 0, 2]
        ) / 2
        np.testing.assert_allclose(self.read("p", *flags)[0], expected, atol=0.003)
        self.octavo("calibrate", "copy.onnx", "--calibration", "p", "-o", "m.stats", *flags)
        self.octavo("quantize", "copy.onnx", "--statistics", "m.stats", "-o", "m.octavo")
        self.assertIn("scale=1/255", self.json("inspect", "m.octavo")["preprocessing"])
        made = self.octavo("quantize", "copy.onnx", "--calibration", "p", "-o", "m.octavo", *flags)
        self.assertNotIn("Top-1", made.stdout)
        np.testing.assert_allclose(self.read("p", model="m.octavo")[0], expected, atol=0.01)
        largest = [
            self.json("verify", *models, "--data", "p")["outputs"][0]["max_abs_error"]
            for models in (("copy.onnx", "m.octavo"), ("m.octavo", "copy.onnx"))
        ]
        self.assertEqual(largest[0], largest[1])
        made = self.octavo("quantize", "copy.onnx", "--calibration", "p", "-o", "m.tflite", *flags)
        self.assertIn("does not record the picture flags", made.stderr)

    def test_waves(self):
        self.copier(1, 4)
        with wave.open(str(self.folder / "a.wav"), "wb") as file:
            file.setparams((2, 2, 16000, 0, "NONE", ""))
            file.writeframes(np.repeat(np.arange(6, dtype="<i2") * 4096, 2).tobytes())
        np.testing.assert_array_equal(self.read("a.wav") * 8, [[0, 1, 2, 3], [4, 5, 0, 0]])

    def test_labels_in_every_form(self):
        self.copier(1, 3)
        for name, row in (
            ("s/ant/a.npy", 0),
            ("s/bee/a.npy", 1),
            ("s/cat/a.npy", 2),
            ("s/cat/b.npy", 0),
        ):
            np.save(self.write(name, ""), np.eye(3)[row])
        np.save(self.folder / "hot.npy", np.eye(3)[[0, 1, 2, 2]])
        verify = ("verify", "copy.onnx", "copy.onnx", "--data", "s", "--labels")
        for labels in (
            "s",
            "hot.npy",
            self.write("a.txt", "\ufefflabel\r\n0\r\n1\r\n2,0\r\n2\r\n\r\n"),
            self.write("b.txt", "0,1,2,2"),
        ):
            self.assertEqual(self.json(*verify, labels)["float_accuracy"], 0.75)
        for name in ("t/0/a.npy", "t/1/b.npy", "t/2/a.npy", "t/2/c.npy"):
            self.write(name, "")
        self.refused("t/1/b.npy: it would give its class to s/bee/a.npy", *verify, "t")
        self.refused("label 3 is 3", *verify, self.write("a.txt", "0\n1\n2\n3"))

    def test_a_list_gives_classes_by_file_name(self):
        self.copier(1, 3)
        for name, row in (("s/1.npy", 1), ("s/2.npy", 2), ("s/10.npy", 0), ("s/x/a b.npy", 0)):
            np.save(self.write(name, ""), np.eye(3)[row])
        verify = ("verify", "copy.onnx", "copy.onnx", "--data", "s", "--labels")
        for text in (
            "file,label\n10.npy,0\nx/a b.npy,1\n2.npy,2\n1.npy,1\nabsent.npy,2\n",
            "\ufeffclass;file\r\nant;10.NPY\r\nbee;x\\a b.npy\r\ncat;2.npy\r\nbee;1.npy\r\n",
            "a b.npy big bee\n10.npy ant\n./2.npy cat\nold/1.npy big bee\n",
            ",label\n10.npy,0\n2.npy,2\n1.npy,1\na b.npy,1\n",
            ',id,label\n0,10,ant\n1,2,"cat, tame"\n2,1,bee\n3,a b,bee\n',
            "t/1.npy\t0\ns/1.npy\t1\ns/10.npy\t0\ns/2.npy\t2\ns/x/a b.npy\t1\n",
        ):
            with self.subTest(text):
                found = self.json(*verify, self.write("list.csv", text))
                self.assertEqual(found["float_accuracy"], 0.75)
        rest = "2.npy,2\n10.npy,0\na b.npy,1\n"
        for cause, text in (
            ("no line gives the class of 1.npy", rest),
            ("lines 1 and 2 give 1.npy different classes", "1.npy,1\n1.npy,2\n" + rest),
            ("line 1 has 3 cells", "1.npy,1,0.9\n" + rest),
            ("4 names of classes and the model 3", "1.npy,bee\n" + rest),
        ):
            self.refused(cause, *verify, self.write("list.csv", text))
        np.save(self.write("s/x/1.npy", ""), np.eye(3)[0])
        self.refused(
            "line 1 could mean 1.npy or x/1.npy", *verify, self.write("a.csv", "1.npy,1\n" + rest)
        )

    def test_a_name_stays_text_in_the_report(self):
        self.copier(1, 3, name="</script><b>")
        np.save(self.folder / "a.npy", RANDOM.random((4, 3)))
        self.octavo(
            "quantize",
            "copy.onnx",
            "--calibration",
            "a.npy",
            "-o",
            "m.octavo",
            "--report",
            "r.html",
        )
        page = (self.folder / "r.html").read_text()
        self.assertIn("&#60;/script&#62;&#60;b&#62;", page)
        self.assertNotIn("<b>", page)


if __name__ == "__main__":
    unittest.main()
