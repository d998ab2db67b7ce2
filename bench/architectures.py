"""Keras models to time, with initial weights. It needs the oracle's environment."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

layers = tf.keras.layers


def _conv(x: Any, channels: int, taps: int, stride: int = 1, activation: str = "relu") -> Any:
    kind = layers.Conv1D if len(x.shape) == 3 else layers.Conv2D
    x = kind(channels, taps, stride, padding="same", use_bias=False)(x)
    return layers.Activation(activation)(layers.BatchNormalization()(x))


def detector() -> Any:
    """In the style of YOLOv8n: split blocks with SiLU, a pyramid of pools, and three heads."""

    def conv(x: Any, channels: int, taps: int = 1, stride: int = 1) -> Any:
        return _conv(x, channels, taps, stride, "silu")

    def block(x: Any, channels: int, count: int = 1, adds: bool = False) -> Any:
        half = channels // 2
        x = conv(x, channels)
        parts = [x[..., :half], x[..., half:]]
        for _ in range(count):
            y = conv(conv(parts[-1], half, 3), half, 3)
            parts.append(parts[-1] + y if adds else y)
        return conv(layers.Concatenate()(parts), channels)

    image = layers.Input((320, 320, 3), batch_size=1)
    x = conv(image, 16, 3, 2)
    levels = []
    for channels, count in ((32, 1), (64, 2), (128, 2), (256, 1)):
        x = block(conv(x, channels, 3, 2), channels, count, adds=True)
        levels.append(x)
    pools = [conv(x, 128)]
    for _ in range(3):
        pools.append(layers.MaxPool2D(5, 1, "same")(pools[-1]))
    top = conv(layers.Concatenate()(pools), 256)
    middle = block(layers.Concatenate()([layers.UpSampling2D()(top), levels[2]]), 128)
    heads = [block(layers.Concatenate()([layers.UpSampling2D()(middle), levels[1]]), 64)]
    for beside, channels in ((middle, 128), (top, 256)):
        lower = conv(heads[-1], channels // 2, 3, 2)
        heads.append(block(layers.Concatenate()([lower, beside]), channels))
    outputs = [
        layers.Conv2D(channels, 1)(conv(conv(head, channels, 3), channels, 3))
        for head in heads
        for channels in (64, 80)
    ]
    return tf.keras.Model(image, outputs)


def unet() -> Any:
    """Four levels at 128 by 128, with transposed convolutions on the way up."""
    x = image = layers.Input((128, 128, 3), batch_size=1)
    skips = []
    for channels in (16, 32, 64, 128):
        skips.append(_conv(_conv(x, channels, 3), channels, 3))
        x = layers.MaxPool2D()(skips[-1])
    x = _conv(_conv(x, 256, 3), 256, 3)
    for skip in reversed(skips):
        channels = skip.shape[-1]
        x = layers.Concatenate()([layers.Conv2DTranspose(channels, 2, 2)(x), skip])
        x = _conv(_conv(x, channels, 3), channels, 3)
    return tf.keras.Model(image, layers.Conv2D(2, 1)(x))


def audio_net() -> Any:
    """One second of a waveform, through a long first filter and residual blocks along time."""
    wave = layers.Input((16000, 1), batch_size=1)
    x = layers.MaxPool1D(4)(_conv(wave, 64, 80, 4))
    for channels in (64, 128, 256):
        x = _conv(x, channels, 3)
        x = layers.ReLU()(x + _conv(_conv(x, channels, 9), channels, 3, activation="linear"))
        x = layers.MaxPool1D(4)(x)
    return tf.keras.Model(wave, layers.Dense(35)(layers.GlobalAveragePooling1D()(x)))


def _application(name: str, **options: Any) -> Callable[[], Any]:
    return lambda: getattr(tf.keras.applications, name)(weights=None, **options)


ARCHITECTURES: dict[str, Callable[[], Any]] = {
    "mobilenet_v2": _application("MobileNetV2"),
    "resnet50": _application("ResNet50"),
    "efficientnet_b0": _application("EfficientNetB0"),
    "mobilenet_v3_small": _application("MobileNetV3Small", input_shape=(224, 224, 3)),
    "detector": detector,
    "unet": unet,
    "audio_net": audio_net,
}
