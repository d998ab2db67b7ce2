"""Makes large models to time: Keras's architectures with seeded weights, converted by TensorFlow.

Run in the oracle's environment: python -m bench.keras_models FOLDER NAME...
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bench.architectures import ARCHITECTURES


def build(architecture: str) -> tuple[Any, Any]:
    """Gives the model, and two samples for it."""
    tf.keras.utils.set_random_seed(0)
    model = ARCHITECTURES[architecture]()
    shape = (2, *model.input_shape[1:])
    images = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    # With their initial statistics, activations fade to nothing and get scales no real model has.
    for layer in model.layers:
        if isinstance(layer, tf.keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    return model, images


def convert(model: Any, kind: str, images: Any) -> bytes:
    def samples() -> Iterator[list[Any]]:
        for image in images:
            yield [image[None]]

    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if kind != "float":
        sets = tf.lite.OpsSet
        wide = sets.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = samples
        converter.target_spec.supported_ops = [
            wide if kind == "int16" else sets.TFLITE_BUILTINS_INT8
        ]
        converter.inference_input_type = converter.inference_output_type = getattr(tf, kind)
    return bytes(converter.convert())


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    built: dict[str, Any] = {}
    for name in sys.argv[2:]:
        architecture, kind = name.rsplit("_", 1)
        if architecture not in built:
            built[architecture] = build(architecture)
        model, images = built[architecture]
        partial = folder / f"{name}.partial"
        partial.write_bytes(convert(model, kind, images))
        partial.replace(folder / f"{name}.tflite")


if __name__ == "__main__":
    main()
