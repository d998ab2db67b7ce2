"""Quantizes neural networks, verifies them, and runs them."""

from . import _native
from ._interpreter import Interpreter
from ._jobs import OutputReport, Report, finetune, quantize, run, verify
from ._model import Model, TensorInfo, load
from ._native import Error
from ._torch import from_torch

__version__: str = _native.version

__all__ = [
    "Error",
    "Interpreter",
    "Model",
    "OutputReport",
    "Report",
    "TensorInfo",
    "finetune",
    "from_torch",
    "load",
    "quantize",
    "run",
    "verify",
]
