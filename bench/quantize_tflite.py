"""Quantizes a float .tflite file to int8, by the two steps of TensorFlow's converter.

Run in the oracle's environment: python -m bench.quantize_tflite MODEL SAMPLES.npy OUTPUT
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.lite.python import convert
from tensorflow.lite.python.optimize import calibrator


def main() -> None:
    model, samples, output = map(Path, sys.argv[1:])
    shape = tf.lite.Interpreter(str(model)).get_input_details()[0]["shape"]

    def feed() -> Iterator[list[Any]]:
        for sample in np.load(samples):
            yield [sample.reshape(shape).astype(np.float32)]

    calibrated = calibrator.Calibrator(model.read_bytes()).calibrate(feed)
    output.write_bytes(convert.mlir_quantize(calibrated, fully_quantize=True))


if __name__ == "__main__":
    main()
