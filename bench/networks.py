"""Writes the ONNX models that the quantizer is timed on."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.numpy import load_file


class Network:
    """`op` appends a node and gives its result's name. Arrays become constants."""

    def __init__(self, *shape: int | str) -> None:
        self.shape = shape
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._random = np.random.default_rng(0)

    def weights(self, *shape: int) -> NDArray[np.float32]:
        return self._random.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)

    def op(self, kind: str, *operands: str | NDArray[Any], **attributes: Any) -> str:
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                self._constants.append(numpy_helper.from_array(operand, f"c{len(self._constants)}"))
            names.append(operand if isinstance(operand, str) else self._constants[-1].name)
        name = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def save(self, path: Path, output: str) -> Path:
        inputs = [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, self.shape)]
        outputs = [helper.make_empty_tensor_value_info(output)]
        graph = helper.make_graph(self._nodes, path.stem, inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 18)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
        return path


def resnet(path: Path, layers: int, shape: tuple[int | str, ...] = (1, 3, 224, 224)) -> Path:
    """With timm's trained weights, and batch norms folded as PyTorch's exporter folds them."""
    weights = load_file(hf_hub_download(f"timm/resnet{layers}.a1_in1k", "model.safetensors"))
    net = Network(*shape)

    def conv(x: str, name: str, norm: str, stride: int) -> str:
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        kernel = weights[f"{name}.weight"] * gain.reshape(-1, 1, 1, 1)
        return net.op(
            "Conv", x, kernel, bias, strides=[stride] * 2, pads=[kernel.shape[2] // 2] * 4
        )

    x = net.op("Relu", conv("input", "conv1", "bn1", 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in sorted({key[:8] for key in weights if key.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        depth = 3 if f"{block}.conv3.weight" in weights else 2
        y = x
        for i in range(1, depth + 1):
            y = conv(y, f"{block}.conv{i}", f"{block}.bn{i}", stride if i == depth - 1 else 1)
            y = net.op("Relu", y) if i < depth else y
        if f"{block}.downsample.0.weight" in weights:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = net.op("Relu", net.op("Add", x, y))
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.save(path, net.op("Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1))


def dense(path: Path, width: int) -> Path:
    """One wide layer, whose weights grow in proportion to `width`."""
    net = Network(1, width)
    x = net.op("Relu", net.op("Gemm", "input", net.weights(1024, width), transB=1))
    return net.save(path, net.op("Gemm", x, net.weights(10, 1024), transB=1))


def lstm(path: Path, steps: int | str) -> Path:
    net = Network(steps, 1, 32)
    matrices = net.weights(1, 256, 32), net.weights(1, 256, 64)
    return net.save(path, net.op("LSTM", "input", *matrices, hidden_size=64))


def chain(path: Path, blocks: int) -> Path:
    """Residual blocks of three nodes each."""
    net, x = Network(1, 8, 32), "input"
    for _ in range(blocks):
        y = net.op("MatMul", x, net.weights(32, 32) / np.float32(np.sqrt(blocks)))
        x = net.op("Add", x, net.op("Tanh", y))
    return net.save(path, x)
