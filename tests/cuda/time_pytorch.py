"""Times the networks of octavo-gpu-check, and two encoders, in PyTorch: fp16, as one CUDA graph.

It needs only torch. Images are channels last, and each convolution has a bias and no batch norm,
as after folding. The time with transfers runs from inputs in pinned memory, of the types that
Octavo's model takes, to results there in fp16. With --compile, torch.compile first fuses what it
can, which takes minutes.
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


class EncoderLayer(nn.Module):
    def __init__(self, width, heads, norm_first):
        super().__init__()
        self.heads = heads
        self.norm_first = norm_first
        self.operands = nn.Linear(width, 3 * width)
        self.projection = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def attend(self, x, mask):
        operands = self.operands(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        heads = nn.functional.scaled_dot_product_attention(*operands, attn_mask=mask)
        return self.projection(heads.transpose(1, 2).flatten(2))

    def forward(self, x, mask=None):
        if self.norm_first:
            x = x + self.attend(self.norms[0](x), mask)
            return x + self.mlp(self.norms[1](x))
        x = self.norms[0](x + self.attend(x, mask))
        return self.norms[1](x + self.mlp(x))


class MiniLm(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(30522, 384)
        self.types = nn.Embedding(2, 384)
        self.positions = nn.Parameter(torch.randn(512, 384))
        self.norm = nn.LayerNorm(384)
        self.layers = nn.ModuleList(EncoderLayer(384, 12, norm_first=False) for _ in range(6))

    def forward(self, inputs):
        words, mask, types = inputs
        x = self.norm(self.words(words) + self.types(types) + self.positions[: words.shape[1]])
        seen = mask.bool()[:, None, None]
        for layer in self.layers:
            x = layer(x, seen)
        return x


class WhisperEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv1d(80, 384, 3, 1, 1), nn.GELU(), nn.Conv1d(384, 384, 3, 2, 1), nn.GELU()
        )
        self.positions = nn.Parameter(torch.randn(1500, 384))
        self.layers = nn.Sequential(
            *(EncoderLayer(384, 6, norm_first=True) for _ in range(4)), nn.LayerNorm(384)
        )

    def forward(self, features):
        return self.layers(self.stem(features).transpose(1, 2).contiguous() + self.positions)


def images(batch):
    return torch.randint(-128, 128, (batch, 224, 224, 3), dtype=torch.int8)


def planes(pixels):
    return pixels.permute(0, 3, 1, 2).half()


def tokens(batch):
    return torch.randint(0, 2, (3, batch, 128))


def spectra(batch):
    return torch.randn(batch, 80, 3000)


# The network, its input on the host, what the GPU makes of that first, and the batches.
NETWORKS = {
    "MobileNetV2": (mobilenet_v2, images, planes, (1, 128)),
    "ResNet-50": (resnet_50, images, planes, (1, 128)),
    "MiniLM": (MiniLm, tokens, torch.Tensor.long, (1, 32)),
    "Whisper": (WhisperEncoder, spectra, torch.Tensor.half, (1, 8)),
}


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
    end = time.perf_counter() + 1
    while (start := time.perf_counter()) < end:
        graph.replay()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def measure(name, network, inputs, convert):
    inputs = inputs.pin_memory()
    resident = convert(inputs.cuda())
    results = network(resident).cpu().pin_memory()

    def with_transfers():
        results.copy_(network(convert(inputs.cuda(non_blocking=True))), non_blocking=True)

    whole = median_milliseconds(with_transfers)
    alone = median_milliseconds(lambda: network(resident))
    print(f"{name:<28} {whole:8.3f} ms ({alone:.3f} ms without transfers)", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=NETWORKS)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("time_pytorch.py: this PyTorch sees no GPU")
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    for name in arguments.only:
        make, make_inputs, convert, batches = NETWORKS[name]
        network = make().eval().half().cuda().to(memory_format=torch.channels_last)
        if arguments.compile:
            network = torch.compile(network, dynamic=False, options={"freezing": True})
        with torch.no_grad():
            for batch in batches:
                measure(f"{name} fp16 batch {batch}", network, make_inputs(batch), convert)


if __name__ == "__main__":
    main()
