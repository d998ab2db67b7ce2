"""Loads the report in headless Chromium, and reads what it made of the page."""

import json
import re
import shutil
import subprocess
import sys
import unittest
import urllib.parse

import numpy as np
import onnx
from command import CommandTest
from onnx import helper, numpy_helper

NAME = "</script><b>"
SKIPPED = 77

# Added to the page, to write what the browser laid out into its title.
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const box = (element) => element.getBoundingClientRect();
document.title = encodeURIComponent(JSON.stringify({
  heading: document.querySelector("h1").innerText,
  names: all(".name").map((cell) => cell.innerText),
  name_heights: all(".name").map((cell) => box(cell).height),
  bars: all("svg[width='100%'] rect").map((bar) => box(bar).height),
  histograms: all("td svg").length,
  clipped_bins: all("td svg .outside").length,
  bold: all("b").length,
  scripts: all("script").length,
  fetched: all("[src], [href]").length,
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
}));
</script>"""


class ReportTest(CommandTest):
    def write_model(self):
        random = np.random.default_rng(0)
        weights = [numpy_helper.from_array(random.uniform(-1, 1, [8, 8]).astype("f"), "w")]
        nodes = [
            helper.make_node("MatMul", ["x", "w"], ["a"], NAME),
            helper.make_node("Softmax", ["a"], ["y"], "long/" * 80),
        ]
        x, y = (helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, [1, 8]) for end in "xy")
        graph = helper.make_graph(nodes, "g", [x], [y], weights)
        onnx.save(helper.make_model(graph), self.folder / "m.onnx")
        np.save(self.folder / "x.npy", random.uniform(0, 1, [15, 8]))

    def test_the_page_shows_its_charts_and_names_as_text(self):
        self.write_model()
        flags = ("--calibration=x.npy", "--set=estimator=minmax", "--report=r.html")
        self.octavo("quantize", "m.onnx", "--recipe=int8", "-o", "m.octavo", *flags)
        page = self.folder / "r.html"
        page.write_text(page.read_text() + PROBE)
        command = [
            "chromium",
            "--headless",
            "--no-sandbox",  # Containers lack what its sandbox needs, and the page is our own.
            "--disable-background-networking",
            f"--user-data-dir={self.folder / 'profile'}",
            "--window-size=1200,900",
            "--dump-dom",
            page.as_uri(),
        ]
        dom = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        found = json.loads(urllib.parse.unquote(re.search("<title>(.*?)</title>", dom)[1]))
        self.assertEqual(found["heading"], "m.onnx passed")
        self.assertEqual(found["names"][:2], ["1 x", f"2 {NAME}"])
        self.assertEqual(len(set(found["name_heights"])), 1)
        self.assertEqual([height > 50 for height in found["bars"]], [True] * 3)
        self.assertEqual((found["histograms"], found["clipped_bins"]), (3, 0))
        self.assertEqual((found["bold"], found["scripts"], found["fetched"]), (0, 1, 0))
        self.assertEqual(found["overflow"], 0)


if __name__ == "__main__":
    if not shutil.which("chromium"):
        sys.exit(SKIPPED)
    unittest.main()
