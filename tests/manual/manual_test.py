"""Runs the manual as written, and holds its tables to the programs. OCTAVO names the main one.

A page's blocks run in order, in a folder that holds the example. A `toml` block is saved under the
name in its first line. Each command of an `sh` block must succeed without a warning, unless it ends
with a comment such as "# Exits 1."
"""

import json
import os
import re
import shutil
import struct
import subprocess
import tempfile
import tomllib
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "fashion_mnist"
PROGRAMS = Path(os.environ["OCTAVO"]).absolute().parent
QUANTIZE = "octavo quantize model.tflite --calibration calibration.npy -o model.octavo"


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def section(name, heading):
    return page(name).split(f"\n## {heading}\n")[1].split("\n## ")[0]


def code_words(text):
    return set(re.findall(r"`([^`\n]+)`", text))


def field_names(value):
    if isinstance(value, dict):
        return set(value) | field_names(list(value.values()))
    return set().union(*map(field_names, value)) if isinstance(value, list) else set()


def write_images(folder):
    images, labels = np.load(EXAMPLE / "eval.npy"), np.load(EXAMPLE / "labels.npy")
    for index in range(48):
        pixels = images[index, ::-1].repeat(3, axis=-1).tobytes()
        header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(pixels), 54, 40, 28, 28, 1, 24)
        path = folder / str(labels[index]) / f"{index}.bmp"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(header + pixels)


def write_lstm(folder):
    random = np.random.default_rng(1)
    features, cells = 8, 16

    def ends(**widths):
        return [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 1, width])
            for name, width in widths.items()
        ]

    weights = [
        numpy_helper.from_array(random.uniform(-0.4, 0.4, [1, 4 * cells, width]).astype("f"), name)
        for name, width in [("w", features), ("r", cells)]
    ]
    nodes = [
        helper.make_node(
            "LSTM", ["x", "w", "r", "", "", "h", "c"], ["", "next_h", "next_c"], hidden_size=cells
        ),
        helper.make_node("Tanh", ["next_h"], ["y"]),
    ]
    inputs, outputs = ends(x=features, h=cells, c=cells), ends(y=cells, next_h=cells, next_c=cells)
    graph = helper.make_graph(nodes, "lstm", inputs, outputs, weights)
    onnx.save(helper.make_model(graph), folder / "lstm.onnx")
    np.save(folder / "frames.npy", random.uniform(-1, 1, [400, features]))


class Manual(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(EXAMPLE, self.folder, dirs_exist_ok=True)

    def shell(self, command, status=0):
        environment = {**os.environ, "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
        process = subprocess.run(
            command, shell=True, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        self.assertEqual(process.returncode, status, f"{command}\n{process.stderr}")
        self.assertNotIn("warning:", process.stderr, command)
        return process.stdout

    def follow(self, name):
        blocks = re.findall(r"^```(sh|toml)\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)
        self.assertTrue(blocks)
        for language, text in blocks:
            if language == "toml":
                (self.folder / re.match(r"# (\w+\.toml)\n", text)[1]).write_text(text)
                continue
            for command in text.replace("\\\n", "").splitlines():
                status = re.search(r"# Exits (\d)\.$", command)
                self.shell(command, int(status[1]) if status else 0)

    def inspect(self, model):
        return json.loads(self.shell(f"octavo inspect {model} --json"))

    def test_getting_started(self):
        self.follow("getting-started")
        with np.load(self.folder / "results.npz") as results:
            self.assertEqual(results["output_0"].shape, (1000, 1, 10))

    def test_commands(self):
        self.follow("commands")

    def test_data(self):
        write_images(self.folder / "images")
        self.follow("data")
        self.assertEqual(self.inspect("model.octavo")["preprocessing"], "resize=cover\nscale=1\n")

    def test_tflite(self):
        self.follow("tflite")

    def test_recipes(self):
        self.follow("recipes")
        for model, types in [("camera", ["uint8", "uint8"]), ("input", ["int8", "float32"])]:
            found = self.inspect(f"{model}.octavo")
            self.assertEqual([end["type"] for end in found["inputs"] + found["outputs"]], types)
        for model, expected in [("trained", True), ("from_trained", False)]:
            operators = [node["op"] for node in self.inspect(f"{model}.octavo")["nodes"]]
            self.assertEqual("fake_quant" in operators, expected)
        self.assertEqual(
            (self.folder / "auto.octavo").read_bytes(), (self.folder / "again.octavo").read_bytes()
        )
        passes = re.findall(r"^after pass '(.*)'", (self.folder / "passes.txt").read_text(), re.M)
        rows = re.findall(r"^\| (`.*?) \|", section("recipes", "Passes"), re.M)
        self.assertEqual(code_words(" ".join(rows)), set(passes))

    def test_shapes(self):
        shutil.copy(ROOT / "tests/released/version2/encoder.onnx", self.folder)
        (self.folder / "sequences").mkdir()
        random = np.random.default_rng(1)
        for index in range(32):
            np.save(self.folder / f"sequences/{index}.npy", random.normal(size=(5 + index, 8)))
        self.follow("shapes")
        self.assertEqual(self.inspect("fixed.octavo")["axes"], [])

    def test_microcontrollers(self):
        self.follow("microcontrollers")
        arena = re.search(r"_ARENA_BYTES (\d+)", (self.folder / "model.h").read_text())
        self.assertLessEqual(int(arena[1]), 14000)
        found = self.inspect("model.octavo --target cortex-m4 --arena-limit 14kB")
        self.assertEqual(found["ram_bytes"], int(arena[1]) + 24)
        self.assertTrue(any(node["in_place"] for node in found["nodes"]))
        limit = "--calibration calibration.npy --target rv32 --arena-limit 100 -o tiny.h"
        self.shell(f"octavo quantize model.tflite {limit}", 2)
        self.assertEqual(len(self.inspect("tiny.octavo")["outputs"]), 1)

    def test_onnx_export(self):
        self.follow("onnx-export")

    def test_recurrent(self):
        write_lstm(self.folder)
        self.follow("recurrent")
        nodes = self.inspect("cell.octavo")["nodes"]
        self.assertEqual([node["type"] for node in nodes if node["op"] == "lstm"], ["int8"])

    def test_every_command_and_flag_is_listed(self):
        text = page("commands")
        commands = re.findall(r"^  ([a-z]+)  ", self.shell("octavo --help"), re.M)
        self.assertEqual(set(re.findall(r"^\| \[?`octavo (\w+)", text, re.M)), set(commands))
        programs = ["octavo", "octavo-bench", *(f"octavo {command}" for command in commands)]
        helps = "".join(self.shell(f"{program} --help") for program in programs)
        flag = re.compile(r"--[a-z][a-z-]+")
        self.assertEqual(set(flag.findall(text)), set(flag.findall(helps)))

    def test_every_back_end_is_listed(self):
        names = {entry["name"] for entry in json.loads(self.shell("octavo backends --json"))}
        listed = re.findall(r"^\| `(\w+)`", section("commands", "Back ends"), re.M)
        self.assertEqual(set(listed), names | {"auto"})

    def test_every_json_field_is_listed(self):
        commands = [
            f"{QUANTIZE} --data eval.npy --labels labels.npy --stream --set ignore=softmax",
            "octavo inspect model.octavo --target cortex-m4",
            "octavo backends",
            "octavo-bench model.octavo --seconds 0 --profile",
        ]
        found = field_names([json.loads(self.shell(f"{command} --json")) for command in commands])
        self.assertEqual(found - code_words(section("commands", "JSON")), set())

    def test_every_key_is_listed_with_its_default(self):
        rows = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", section("recipes", "Keys"), re.M)
        listed = tomllib.loads("\n".join(f"{key} = {value}" for key, value in rows))
        (self.folder / "bare.toml").write_text("# No keys.\n")
        self.assertEqual(listed, tomllib.loads(self.shell("octavo recipe bare.toml")))

    def test_every_link_leads_somewhere(self):
        pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")]
        for path in pages:
            text = re.sub(r"^```.*?^```", "", path.read_text(), flags=re.DOTALL | re.MULTILINE)
            for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
                name, _, anchor = link.partition("#")
                target = path.parent / name if name else path
                self.assertTrue(target.exists(), f"{path}: {link}")
                if anchor:
                    headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                    anchors = [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
                    self.assertIn(anchor, anchors, f"{path}: {link}")

    def test_the_paths_in_the_architecture_exist(self):
        words = code_words(page("architecture") + page("../CONTRIBUTING"))
        paths = [word for word in words if re.fullmatch(r"\w+/[\w/]+(\.\w+)?", word)]
        self.assertTrue(paths)
        sources = [path for path in paths if not path.startswith("build/")]
        self.assertEqual([path for path in sources if not (ROOT / path).exists()], [])


if __name__ == "__main__":
    unittest.main()
