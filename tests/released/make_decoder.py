"""Wrote the decoders in version2/, with OCTAVO naming the first build that had them.

The files stand for users' files, so they are never written again.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from decoders import Gpt2, Llama

FOLDER = Path(__file__).resolve().parent / "version2"


def octavo(*arguments):
    subprocess.run([os.environ["OCTAVO"], *map(str, arguments)], cwd=FOLDER, check=True)


np.save(FOLDER / "tokens.npy", Llama().tokens(1, 1, 20))
for name, decoder, recipe in (("llama", Llama(layers=1), "int4"), ("gpt2", Gpt2(layers=1), "auto")):
    with tempfile.TemporaryDirectory() as work:
        decoder.save(Path(work, "model.onnx"))
        np.save(Path(work, "text.npy"), decoder.tokens(64, 1, 32, seed=1))
        flags = ("--context=32", f"--recipe={recipe}", f"--calibration={work}/text.npy")
        octavo("quantize", Path(work, "model.onnx"), *flags, "-o", f"{name}.octavo")
    octavo("run", f"{name}.octavo", "--input=tokens.npy", "-o", f"{name}.npz")
