"""Builds the firmware example for each model, and counts its instructions under QEMU."""

import argparse
import json
import math
import random
import re
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "release"
CORPUS = ROOT.parent / "shared" / "corpus" / "models"
MODELS = [
    f"{name}_int8" for name in ("kws", "vww", "resnet8", "anomaly", "mnist_lstm", "micro_speech")
]
CORES = ("cortex-m4", "cortex-m55", "cortex-m0plus", "rv32")


@dataclass(frozen=True)
class Figures:
    core: str
    model: str
    instructions: int
    flash_bytes: int
    """The whole image: model, runtime, example and C library."""
    ram_bytes: int
    """All but the stack."""
    model_bytes: int
    stack_bytes: int
    startup_instructions: int


def run(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}")
    return result.stdout


def find(pattern: str, text: str) -> str:
    found = re.search(pattern, text, re.MULTILINE)
    if found is None:
        sys.exit(f"expected '{pattern}' in:\n{text[:2000]}")
    return found[1]


def write_sample(model: Path, folder: Path) -> bytes:
    """Leaves seeded codes in input.bin, and gives the reference back end's result for them."""
    described = json.loads(run(BUILD / "bin/octavo", "inspect", model, "--json"))
    ports = described["inputs"] + described["outputs"]
    if [port["type"] for port in ports] != ["int8", "int8"]:
        sys.exit(f"{model}: this benchmark takes one int8 input and one int8 output")
    inputs, outputs = (math.prod(port["shape"]) for port in ports)
    codes = random.Random(1).randbytes(inputs)
    (folder / "input.bin").write_bytes(codes)
    header = repr({"descr": "|i1", "fortran_order": False, "shape": tuple(ports[0]["shape"])})
    sample, result = folder / "input.npy", folder / "expected.npy"
    sample.write_bytes(b"\x93NUMPY\x01\x00\x76\x00" + f"{header:117}\n".encode() + codes)
    flags = ("--backend", "reference", "--integers", "stored")
    run(BUILD / "bin/octavo", "run", model, "--input", sample, "--output", result, *flags)
    return result.read_bytes()[-outputs:]


def measure(model: Path, core: str, arguments: argparse.Namespace) -> Figures:
    top = ROOT / "build" / "firmware"
    top.mkdir(exist_ok=True)
    target = [] if arguments.loader else ["--target", core]
    limit = ["--arena-limit", arguments.arena_limit] if arguments.arena_limit else []
    run(BUILD / "bin/octavo", "convert", model, "-o", top / "model.h", *target, *limit)
    # Models of the same types share a compiled runtime.
    types = find(r"_OCTAVO_TYPES (\w+)", (top / "model.h").read_text())
    folder = top / re.sub(r"\W+", "-", f"{core} {arguments.compiler} {arguments.flags} {types}")
    folder.mkdir(exist_ok=True)
    shutil.copyfile(top / "model.h", folder / "model.h")
    expected = write_sample(model, folder)
    run(
        *("cmake", "-G", "Ninja", "-S", BUILD / "octavo-runtime/example", "-B", folder),
        *("--toolchain", f"{core}.cmake", f"-DMODEL={folder / 'model.h'}"),
        *(f"-DFIRMWARE_COMPILER={arguments.compiler}", f"-DFIRMWARE_FLAGS={arguments.flags}"),
    )
    printed = run("cmake", "--build", folder, "--target", "run")
    if (folder / "output.bin").read_bytes() != expected:
        sys.exit(f"{model.stem} on {core} does not give the host's bits")
    sizes = run("arm-none-eabi-size", folder / "firmware").splitlines()[1]
    text, data, zeroed = map(int, sizes.split()[:3])
    symbols = run("arm-none-eabi-nm", "-S", "-td", folder / "firmware")
    return Figures(
        core=core,
        model=model.stem,
        instructions=int(find(r"nanoseconds: (\d+)", printed)),
        flash_bytes=text + data,
        ram_bytes=data + zeroed,
        model_bytes=int(find(r"(\d+) \w model_data$", symbols)),
        stack_bytes=int(find(r"^stack bytes: (\d+)", printed)),
        startup_instructions=int(find(r"start-up: (\d+)", printed)),
    )


def to_table(rows: list[Figures]) -> str:
    lines = [
        "| core | model | million instructions | code, kB | model, kB | RAM, kB | stack, B "
        "| start-up instructions |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    lines += [
        f"| {row.core} | {row.model} | {row.instructions / 1e6:.3f} "
        f"| {(row.flash_bytes - row.model_bytes) / 1e3:.1f} | {row.model_bytes / 1e3:.1f} "
        f"| {row.ram_bytes / 1e3:.1f} | {row.stack_bytes} | {row.startup_instructions:,} |"
        for row in rows
    ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --firmware", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="a file, or a name (default: MLPerf Tiny's)")
    add("--firmware", action="store_true", help=argparse.SUPPRESS)
    add("--json", action="store_true", help="print a list of figures in place of a table")
    add("--core", action="append", choices=CORES, help="repeat for more (default: the first two)")
    add("--loader", action="store_true", help="load the model on the device: leave --target out")
    add("--arena-limit", metavar="BYTES", help="as for `octavo convert`")
    add("--compiler", choices=("gcc", "clang"), default="gcc")
    add("--flags", default="-O2", help="for the compiler, as --flags=-Os (default: -O2)")
    arguments = parser.parse_intermixed_args()
    models = [
        Path(name) if Path(name).is_file() else CORPUS / f"{name}.tflite"
        for name in arguments.models or MODELS
    ]
    for model in models:
        if not model.is_file():
            parser.error(f"{model} is missing")
    cores = arguments.core or CORES[:2]
    rows = [measure(model, core, arguments) for core in cores for model in models]
    print(json.dumps([asdict(row) for row in rows]) if arguments.json else to_table(rows))


if __name__ == "__main__":
    main()
