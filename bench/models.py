"""Which models are timed, in groups that each get a table."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT.parent / "shared" / "corpus" / "models"
EXAMPLE = ROOT / "examples" / "fashion_mnist" / "model.tflite"

CORPUS_GROUPS = {
    "int8: MLPerf Tiny": ["kws_int8", "resnet8_int8", "vww_int8", "anomaly_int8"],
    "int8: further models": ["resnet8_large_int8", "wakeword_int8"],
    "float": ["kws_float", "resnet8_float", "vww_float"],
}


@dataclass(frozen=True)
class Group:
    title: str
    models: list[Path]
    remark: str = ""


def find(name: str) -> Path:
    """Resolves a path, or the name of a model in the corpus."""
    for path in (Path(name), CORPUS / f"{name}.tflite"):
        if path.is_file():
            return path.resolve()
    raise ValueError(f"{name} is neither a file nor a model in {CORPUS}")


def select(names: list[str]) -> list[Group]:
    if names:
        return [Group("Models", list(dict.fromkeys(find(name) for name in names)))]
    if CORPUS.is_dir():
        return [
            Group(title, [CORPUS / f"{name}.tflite" for name in members])
            for title, members in CORPUS_GROUPS.items()
        ]
    remark = (
        "There is no corpus in `../shared`, so this is the shipped example. It is timed in float "
        "because both sides must run the same `.tflite` file, and its quantized form is an "
        "`.octavo` file. To compare int8, name an int8 `.tflite` model on the command line."
    )
    return [Group("Fashion-MNIST example, float", [EXAMPLE], remark)]
