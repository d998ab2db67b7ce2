"""Runs the worked example of docs/fine-tuning.md as it is written. OCTAVO names the program."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def commands(heading):
    section = (ROOT / "docs" / "fine-tuning.md").read_text().split(f"## {heading}\n")[1]
    block = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    return [shlex.split(line)[1:] for line in block.replace("\\\n", "").splitlines()]


class Manual(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "examples").symlink_to(ROOT / "examples")

    def octavo(self, *arguments):
        command = [os.environ["OCTAVO"], *arguments]
        return subprocess.check_output(command, cwd=self.folder, text=True)

    def test_the_example_gets_closer_to_float(self):
        found = []
        for command in commands("A worked example"):
            report = json.loads(self.octavo(*command, "--json"))
            if command[0] == "verify":
                found.append(report["outputs"][0]["sqnr_db"])
        before, after = found
        self.assertGreater(after, before)
        self.assertEqual(list(self.folder.glob("*.checkpoint")), [])

    def test_the_rewrite_rounds_each_product(self):
        (command,) = commands("The training rewrite")
        self.octavo(*command)
        nodes = json.loads(self.octavo("inspect", command[-1], "--json"))["nodes"]
        found = [node["op"] for node in nodes]
        layers = sum(op.endswith(("conv", "fully_connected")) for op in found)
        self.assertEqual(found.count("fake_quant"), 2 * layers)


if __name__ == "__main__":
    unittest.main()
