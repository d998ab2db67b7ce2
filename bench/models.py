"""Which models are timed, in groups that each get a table."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT.parent / "shared" / "corpus" / "models"
EXAMPLE = ROOT / "examples" / "fashion_mnist" / "model.tflite"
MADE = ROOT / "build" / "models"

LARGE = ("mobilenet_v2", "resnet50")
VARIED = ("efficientnet_b0", "mobilenet_v3_small", "detector", "unet", "audio_net")
FROM_KERAS = {f"{name}_{kind}" for name in (*LARGE, *VARIED) for kind in ("int8", "int16", "float")}
LSTM = {"lstm512_int8", "lstm512_float"}

TINY = ("anomaly", "wakeword", "kws", "resnet8", "vww", "resnet8_large")
GROUPS = {
    "int8": [f"{name}_int8" for name in (*TINY, *LARGE)],
    "int8, other architectures": [f"{name}_int8" for name in VARIED],
    "uint8": ["mobilenet_v2_uint8", "deeplab_uint8"],
    "16x8": [f"{name}_int16" for name in ("kws", "resnet8", *LARGE)],
    "float": [f"{name}_float" for name in ("kws", "resnet8", "vww", *LARGE)],
    "ONNX, each side's own int8": ["ultraface_onnx", "mnist_cnn_qdq_onnx"],
    "LSTM, int8": ["mnist_lstm_int8", "dtln_int8", "lstm512_int8"],
    "LSTM, float": ["mnist_lstm_float", "dtln_float", "lstm512_float"],
}


@dataclass(frozen=True)
class Group:
    title: str
    models: list[Path]
    remark: str = ""
    with_all_peers: bool = False
    """Such a group's tables also show the share of the peak, and the cost of loading."""


def module_command(module: str, *arguments: str | Path, python: str = sys.executable) -> list[str]:
    return [python, "-B", "-m", module, *map(str, arguments)]


def run_module(environment: str, module: str, *arguments: str | Path) -> str:
    """What a module prints, under requirements/ENVIRONMENT.txt, which is installed on first use."""
    python = os.environ.get(f"OCTAVO_{environment.upper()}_PYTHON")
    if python is None:
        # A compiler cannot run under the library that --avx2-only preloads.
        plain = os.environ | {"LD_PRELOAD": ""}
        install: list[str | Path] = [ROOT / "dev", "venv", environment]
        subprocess.run(install, check=True, stdout=sys.stderr, env=plain)
        python = str(ROOT / "build" / "venv" / environment / "bin" / "python")
    command = module_command(module, *arguments, python=python)
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise ValueError(f"{module} failed: {process.stderr[-2000:]}")
    return process.stdout


def with_tensorflow(module: str, *arguments: str | Path) -> None:
    run_module("oracle", module, *arguments)


def _make_lstm(octavo: Path) -> None:
    """TensorFlow cannot quantize it, so Octavo does, to TensorFlow Lite's own fused operator."""
    from bench import lstm_model  # It needs LiteRT, which other users of this module lack.

    original, samples = MADE / "lstm512_float.tflite", MADE / "lstm512.npy"
    MADE.mkdir(parents=True, exist_ok=True)
    lstm_model.write(original, steps=100, features=128, cells=512)
    np.save(samples, np.random.default_rng(0).uniform(-1, 1, (8, 100, 128)).astype(np.float32))
    flags = ["--calibration", str(samples), "--recipe", "int8", "--io", "int8"]
    flags += ["-o", str(MADE / "lstm512_int8.tflite")]
    subprocess.run([str(octavo), "quantize", str(original), *flags], check=True, stdout=sys.stderr)


def find(name: str, octavo: Path) -> Path:
    """Resolves a path, or the name of a model that is in the corpus or is made on first use."""
    for path in (Path(name), CORPUS / f"{name}.tflite", CORPUS / f"{name}.onnx"):
        if path.is_file():
            return path.resolve()
    if name not in FROM_KERAS | LSTM:
        raise ValueError(f"{name} is neither a file nor a model in {CORPUS}")
    path = MADE / f"{name}.tflite"
    if not path.is_file():
        print(f"making {name}", file=sys.stderr)
        if name in LSTM:
            _make_lstm(octavo)
        else:
            with_tensorflow("bench.keras_models", MADE, name)
    return path


def float_twin(model: Path) -> str | None:
    """The name of the float model that one of our own int8 models was made from."""
    name = model.stem.removesuffix("_int8")
    ours = model.parent in (CORPUS.resolve(), MADE) and name != model.stem
    return f"{name}_float" if ours and name in (*TINY, *LARGE, *VARIED) else None


def select(names: list[str], octavo: Path) -> list[Group]:
    if names:
        found = list(dict.fromkeys(find(name, octavo) for name in names))
        return [Group("Models", found, with_all_peers=True)]
    if CORPUS.is_dir():
        return [
            Group(
                title,
                [find(name, octavo) for name in members],
                with_all_peers=title.startswith("int8"),
            )
            for title, members in GROUPS.items()
        ]
    remark = (
        "There is no corpus in `../shared`, so this is the shipped example, in float. To compare "
        "int8, name an int8 `.tflite` model, or `mobilenet_v2_int8`, on the command line."
    )
    return [Group("Fashion-MNIST example, float", [EXAMPLE], remark)]
