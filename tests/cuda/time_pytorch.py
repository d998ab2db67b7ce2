"""Times the networks of octavo-gpu-check in PyTorch: fp16, channels last, as one CUDA graph.

It needs only torch. Each convolution has a bias and no batch norm, as after folding. The time
with transfers is the one to compare: it runs from 8-bit images in pinned memory to logits there.
With --compile, torch.compile first fuses what it can, which takes minutes.
"""

import argparse
import statistics
import sys
import time

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, shortcut, *layers):
        super().__init__()
        self.shortcut = shortcut
        self.layers = nn.Sequential(*layers)

    def forward(self, x):
        return self.shortcut(x) + self.layers(x)


def conv(inputs, outputs, taps=1, stride=1, groups=1):
    return nn.Conv2d(inputs, outputs, taps, stride, taps // 2, groups=groups)


def classifier(layers, channels):
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


def mobilenet_v2():
    relu = nn.ReLU6(inplace=True)
    layers = [conv(3, 32, 3, 2), relu, conv(32, 32, 3, groups=32), relu, conv(32, 16)]
    inputs = 16
    stages = [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for outputs, blocks, stride in stages:
        for i in range(blocks):
            wide = 6 * inputs
            depthwise = conv(wide, wide, 3, 1 if i else stride, groups=wide)
            block = [conv(inputs, wide), relu, depthwise, relu, conv(wide, outputs)]
            layers += [Residual(nn.Identity(), *block)] if i else block
            inputs = outputs
    return classifier([*layers, conv(inputs, 1280), relu], 1280)


def resnet_50():
    relu = nn.ReLU(inplace=True)
    layers = [conv(3, 64, 7, 2), relu, nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for inner, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for i in range(blocks):
            shortcut = nn.Identity() if i else conv(inputs, 4 * inner, 1, stride)
            middle = conv(inner, inner, 3, 1 if i else stride)
            block = [conv(inputs, inner), relu, middle, relu, conv(inner, 4 * inner)]
            layers += [Residual(shortcut, *block), relu]
            inputs = 4 * inner
    return classifier(layers, inputs)


def median_milliseconds(step):
    """Captures `step` as a graph, after the warm-up on another stream that capturing needs."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    times = []
    end = time.perf_counter() + 2
    while (start := time.perf_counter()) < end:
        graph.replay()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def measure(name, network, batch):
    images = torch.randint(-128, 128, (batch, 224, 224, 3), dtype=torch.int8).pin_memory()
    logits = torch.empty((batch, 1000), dtype=torch.half).pin_memory()
    resident = images.cuda().permute(0, 3, 1, 2).half()

    def with_transfers():
        x = images.cuda(non_blocking=True).permute(0, 3, 1, 2).half()
        logits.copy_(network(x), non_blocking=True)

    whole = median_milliseconds(with_transfers)
    alone = median_milliseconds(lambda: network(resident))
    print(
        f"{name:<12} fp16 batch {batch:>3}: {whole:9.3f} ms, {1000 * batch / whole:8.0f} images/s"
        f" ({alone:.3f} ms without transfers)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("time_pytorch.py: this PyTorch sees no GPU")
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    for name, make in (("MobileNetV2", mobilenet_v2), ("ResNet-50", resnet_50)):
        network = make().eval().half().cuda().to(memory_format=torch.channels_last)
        if arguments.compile:
            network = torch.compile(network, dynamic=False, options={"freezing": True})
        with torch.no_grad():
            for batch in (1, 128):
                measure(name, network, batch)


if __name__ == "__main__":
    main()
