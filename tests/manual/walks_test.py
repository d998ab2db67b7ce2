"""Follows the pages of docs/walks: their `sh` and `python` blocks, in order, in one folder."""

import contextlib
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
from command import CORPUS, ROOT, CommandTest

PROGRAMS = Path(os.environ["OCTAVO"]).absolute().parent


@unittest.skipUnless(CORPUS.is_dir(), "needs ../shared")
class Walks(CommandTest):
    def follow(self, name):
        """Gives the variables of the page's Python."""
        text = (ROOT / "docs" / "walks" / f"{name}.md").read_text()
        settings = {
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "RUNTIME": str(PROGRAMS.parent / "octavo-runtime"),
        }
        variables = {}
        with contextlib.chdir(self.folder), mock.patch.dict(os.environ, settings):
            for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.S | re.M):
                if language == "sh":
                    subprocess.run(["sh", "-ec", code], check=True, stdin=subprocess.DEVNULL)
                else:
                    exec(code, variables)
        return variables

    def test_pytorch(self):
        shutil.copytree(CORPUS / "pictures" / "eval", self.folder / "pictures")
        found = self.follow("pytorch")
        self.assertTrue(found["report"].passed)
        expected = found["in_pytorch"]
        for scores in (found["in_onnx_runtime"], found["in_octavo"]):
            self.assertEqual(scores.argmax(), expected.argmax())
            self.assertLess(np.std(scores - expected), 0.1 * np.std(expected))

    @unittest.skipUnless(shutil.which("qemu-system-arm"), "needs QEMU")
    def test_keywords(self):
        shutil.copy(CORPUS / "models" / "kws_float.tflite", self.folder / "kws.tflite")
        shutil.copy(CORPUS / "data" / "kws.calibration.npy", self.folder / "features.npy")
        found = self.follow("keywords")
        np.testing.assert_array_equal(found["on_device"], found["on_host"])
        (real,) = self.run_model("kws.tflite", "features.npy")
        np.testing.assert_array_equal(found["on_device"].argmax(1), real[:5, 0].argmax(1))

    def test_sentences(self):
        rows = (CORPUS / "text" / "sst2.calibration.tsv").read_text().splitlines()
        self.write("sentences.txt", "\n".join(row.split("\t")[0] for row in rows))
        found = self.follow("sentences")
        self.assertTrue(found["report"].passed)
        self.assertGreater(found["near"], found["far"] + 0.3)


if __name__ == "__main__":
    unittest.main()
