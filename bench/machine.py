"""Describes the processor, and pins the benchmark to some of its cores. Linux only."""

import contextlib
import ctypes
import os
import platform
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


def _cpuinfo(key: str) -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        name, _, value = line.partition(":")
        if name.strip() == key:
            return value.strip()
    return ""


def describe_cpu() -> str:
    name = _cpuinfo("model name") or platform.machine()
    if family := _cpuinfo("cpu family"):
        name += f" (family {family}, model {_cpuinfo('model')})"
    flags = _cpuinfo("flags").split()
    features = {
        "AVX2": "avx2",
        "AVX-VNNI": "avx_vnni",
        "AVX-512 VNNI": "avx512_vnni",
        "AMX": "amx_int8",
    }
    answers = (f"{label} {'yes' if flag in flags else 'no'}" for label, flag in features.items())
    return f"{name}; {', '.join(answers)}"


def has_vnni() -> bool:
    return not {"avx_vnni", "avx512_vnni"}.isdisjoint(_cpuinfo("flags").split())


def _physical_core(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(cpu)


@contextlib.contextmanager
def pinned(count: int) -> Iterator[None]:
    """Confines this process and its children to `count` of the CPUs that it may use.

    Distinct physical cores come before their sibling threads. Run under `taskset` to choose others.
    """
    allowed = sorted(os.sched_getaffinity(0))
    if count > len(allowed):
        raise ValueError(f"{count} threads were asked for, but {len(allowed)} CPUs are available")
    one_per_core = {_physical_core(cpu): cpu for cpu in allowed}.values()
    chosen = sorted(sorted(allowed, key=lambda cpu: cpu not in one_per_core)[:count])
    os.sched_setaffinity(0, chosen)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@dataclass(frozen=True)
class Peak:
    instruction: str
    gops: float


def peak(program: Path) -> Peak | None:
    """From the octavo-peak beside `program`, if there is one and it knows this processor."""
    probe = program.with_name("octavo-peak")
    words = subprocess.check_output([probe], text=True).split() if probe.exists() else []
    return Peak(words[0], float(words[1])) if words else None


def bandwidth(program: Path, size: int, threads: int) -> float:
    """In bytes a second: the fastest read of a buffer, by the octavo-peak beside `program`."""
    command = [str(program.with_name("octavo-peak")), "--read", str(size), str(threads)]
    return 1e9 * float(subprocess.check_output(command, text=True).split()[1])


def hide_extensions(program: Path) -> None:
    """From all processes started later, by the library beside `program`: see avx2_only.cc."""
    library = program.with_name("octavo-avx2-only.so")
    if not library.is_file():
        raise ValueError(f"{library} is missing; ./dev bench makes it")
    os.environ["LD_PRELOAD"] = str(library)
    if (found := peak(program)) is None or found.instruction != "vpmaddwd":
        raise ValueError("--avx2-only needs an x86 processor with AVX2")


def resident_bytes(key: str) -> int:
    """Of this process: `key` is VmRSS for now, or VmHWM for the most so far."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(key))


def restart_resident_count() -> int:
    """Gives the resident size, and makes it the peak so far.

    Free memory that the heap still holds goes back first. Otherwise a peer would fill that unseen.
    """
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return resident_bytes("VmRSS")
