"""Arrays, tables, folders and labels, as people really save them."""

import unittest

import numpy as np
from models import CopyingTest

RANDOM = np.random.default_rng(0)


class DataTest(CopyingTest):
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
        self.unread("looks channels-first", "a.npy")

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
            "2026-01-15\na,b,c\n1.5,2,3\n4,5,6.25\n",
            "15.01.2026;;\n1,5;2;3\n4;5;6,25\n",
            'Report\n""\na,b,c\n1.5,2,3\n4,5,6.25\n',
            "True,False,x\n1.5,2,3\n4,5,6.25\n",
            "January 15, 2026\n1.5,2,3\n4,5,6.25\n",
            '"a" "b" "c"\n"1" 1.5 2 3\n"2" 4 5 6.25\n',
            '"a" "b" "c"\n"7" 1,5 2 3\n"9" 4 5 6,25\n',
            '"a","b","c"\n"first",1.5,2,3\n"second",4,5,6.25\n',
            '"","a","b","c"\n"1",1.5,2,3\n"2",4,5,6.25\n',
            '"1" 1.5 2 3\n"2" 4 5 6.25\n',
            "a\tb\tc\n1\t1.5\t2\t3\n2\t4\t5\t6.25\n",
            "température,b,c\n1.5,2,3\n4,5,6.25".encode("cp1252"),
            "1.5,2,3\n4,5,6.25".encode("utf-32"),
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
            ("1,2,3\n#N/A,2,3", "line 2, column 1: found '#N/A'"),
            ("#DIV/0!;2;3\n1;2;3", "line 1, column 1: found '#DIV/0!'"),
            ("NA,NA,3\n1,2,3", "line 1, column 1: found 'NA'"),
            (",,3\n1,2,3", "line 1, column 1: found ''"),
            ("5%,6%,7%\n1,2,3", "found '5%'"),
            ('"1,234.5","2,345.6",3\n1,2,3', "found '1,234.5'"),
            ('"1,234","2,500",3', "decimals or thousands"),
            ("1.234;2,5;3", "'1.234' on line 1 has a point and '2,5' on line 1 a comma"),
            ("cat\ndog", "the last is 'dog'"),
            ("1,2,3".encode("utf-16-le"), "byte-order mark"),
        ):
            self.unread(message, self.write("a.csv", text))

    def test_true_and_false_are_numbers(self):
        self.copier(1, 3)
        table = self.write("a.csv", "a,b,c\nTrue,False,2\nFALSE,true,0.5\n")
        np.testing.assert_array_equal(self.read(table), [[1, 0, 2], [0, 1, 0.5]])
        np.testing.assert_array_equal(
            self.read(self.write("a.csv", "True,False,True")), [[1, 0, 1]]
        )

    def test_a_first_row_that_counts_the_columns_is_ambiguous(self):
        for rows in ([[0, 1, 2], [7, 8, 9]], [[0, 1, 2], [0.5, 8, 9]], [[0], [7], [8]]):
            self.copier(1, len(rows[0]))
            table = self.write("a.csv", "\n".join(",".join(map(str, row)) for row in rows))
            self.unread("--header yes or --header no", table)
            np.testing.assert_array_equal(self.read(table, "--header", "yes"), rows[1:])
            np.testing.assert_array_equal(self.read(table, "--header", "no"), rows)
        np.testing.assert_array_equal(self.read(self.write("a.csv", "x\n0\n7")), [[0], [7]])

    def test_a_single_column(self):
        self.copier(1, 1)
        for text in ("x\n5\n7,125", ",x\n0,5\n1,7.125", ",0\n0,5\n1,7.125"):
            np.testing.assert_array_equal(self.read(self.write("a.csv", text)), [[5], [7.125]])
        for text, message in (('x\n5\n""\n7', "line 3"), ("i,x\n0,5\n1,7", "an index")):
            self.unread(message, self.write("a.csv", text))

    def test_a_table_of_many_pieces(self):
        self.copier(1, 100)
        values = RANDOM.integers(0, 1000, (3000, 100))
        text = "\r\n".join("\t".join(map(str, row)) for row in values)
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            path = self.write("a.tsv", ("\ufeff" + text).encode(encoding))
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
        self.write("s/b.heic", "x")
        self.read("s")
        self.write("s/c.png", "x")
        self.unread("s/b.heic: this format is not read", "s")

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
            self.write("pandas.csv", "0\n0\n1\n2\n2\n"),
        ):
            self.assertEqual(self.json(*verify, labels)["float_accuracy"], 0.75)
        for name in ("t/0/a.npy", "t/1/b.npy", "t/2/a.npy", "t/2/c.npy"):
            self.write(name, "")
        self.refused("t/1/b.npy: it would give its class to s/bee/a.npy", *verify, "t")
        self.refused("label 3 is 3", *verify, self.write("a.txt", "0\n1\n2\n3"))

    def test_the_names_of_a_bool_s_values_could_be_a_header(self):
        self.copier(1, 2)
        self.unread("--header yes", self.write("a.csv", "False,True\n10,20\n"))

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
