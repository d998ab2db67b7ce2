"""Trains the example CNN on Fashion-MNIST and writes the files that `./dev demo` reads."""

import argparse
import gzip
import os
import sys
from dataclasses import dataclass
from pathlib import Path

# TensorFlow reads this on import. It is off by default on some processors, where a training step
# then takes half as long again.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf
from tensorflow.lite.tools import flatbuffer_utils

SEED = 1
EPOCHS = 5
BATCH_SIZE = 64
CALIBRATION_SAMPLES = 256
EVAL_SAMPLES = 1000
MIN_ACCURACY = 0.90
IMAGE_SHAPE = (28, 28, 1)
CLASSES = 10
PIXEL_MAX = 255.0
ALLOWED_OPERATORS = {
    "ADD",
    "AVERAGE_POOL_2D",
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "FULLY_CONNECTED",
    "MAX_POOL_2D",
    "RESHAPE",
    "SOFTMAX",
}


@dataclass(frozen=True)
class Split:
    images: npt.NDArray[np.uint8]
    labels: npt.NDArray[np.uint8]

    def head(self, count: int) -> "Split":
        return Split(self.images[:count], self.labels[:count])


def read_idx(path: Path) -> npt.NDArray[np.uint8]:
    """Reads a gzipped IDX file of bytes: a magic number ending in the rank, sizes, then data."""
    data = gzip.decompress(path.read_bytes())
    rank = data[3]
    shape = np.frombuffer(data, ">u4", count=rank, offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape)


def read_split(folder: Path, prefix: str) -> Split:
    images = read_idx(folder / f"{prefix}-images-idx3-ubyte.gz").reshape(-1, *IMAGE_SHAPE)
    return Split(images, read_idx(folder / f"{prefix}-labels-idx1-ubyte.gz"))


def convolution(x: keras.KerasTensor, channels: int, name: str) -> keras.KerasTensor:
    x = keras.layers.Conv2D(channels, 3, padding="same", use_bias=False, name=name)(x)
    return keras.layers.ReLU()(keras.layers.BatchNormalization()(x))


def residual_block(x: keras.KerasTensor, name: str) -> keras.KerasTensor:
    y = keras.layers.DepthwiseConv2D(3, padding="same", use_bias=False, name=f"{name}_depthwise")(x)
    y = keras.layers.ReLU()(keras.layers.BatchNormalization()(y))
    y = keras.layers.Conv2D(x.shape[-1], 1, use_bias=False, name=f"{name}_pointwise")(y)
    y = keras.layers.BatchNormalization()(y)
    return keras.layers.ReLU()(keras.layers.Add(name=f"{name}_add")([x, y]))


def build_model(batch_size: int | None) -> keras.Model:
    image = keras.Input(IMAGE_SHAPE, batch_size=batch_size, name="image")
    x = convolution(image, 16, "conv1")
    x = keras.layers.MaxPooling2D(name="pool1")(x)
    x = residual_block(convolution(x, 32, "conv2"), "block2")
    x = keras.layers.MaxPooling2D(name="pool2")(x)
    x = residual_block(convolution(x, 64, "conv3"), "block3")
    x = keras.layers.AveragePooling2D(3, strides=2, name="pool3")(x)
    x = keras.layers.Dropout(0.2)(keras.layers.Flatten(name="flatten")(x))
    x = keras.layers.Dense(CLASSES, name="logits")(x)
    return keras.Model(image, keras.layers.Softmax(name="probabilities")(x))


def train(data: Split) -> keras.Model:
    """Returns a model that takes pixels scaled to 0..1."""
    steps_per_epoch = -(-len(data.images) // BATCH_SIZE)
    schedule = keras.optimizers.schedules.CosineDecay(4e-3, EPOCHS * steps_per_epoch)
    model = build_model(batch_size=None)
    model.compile(keras.optimizers.Adam(schedule), "sparse_categorical_crossentropy")
    scaled = data.images.astype(np.float32) / PIXEL_MAX
    model.fit(scaled, data.labels, batch_size=BATCH_SIZE, epochs=EPOCHS, verbose=2)
    return model


def for_raw_pixels(trained: keras.Model) -> keras.Model:
    """Returns a batch-1 copy that takes 0..255. Padding is zero either way, so nothing changes."""
    model = build_model(batch_size=1)
    model.set_weights(trained.get_weights())
    kernel = model.get_layer("conv1").kernel
    kernel.assign(kernel / PIXEL_MAX)
    return model


def convert(model: keras.Model) -> bytes:
    """Converts to TFLite, and names each tensor after its layer rather than its fusion history."""
    content = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    converted = flatbuffer_utils.convert_bytearray_to_object(content)
    operators = {
        flatbuffer_utils.opcode_to_name(converted, index)
        for index in range(len(converted.operatorCodes))
    }
    if unexpected := operators - ALLOWED_OPERATORS:
        sys.exit(f"the converter produced unexpected operators: {', '.join(sorted(unexpected))}")

    # Normalization and ReLU are fused away, which leaves one operator for each of the other layers.
    fused = ("image", "batch_normalization", "re_lu", "dropout")
    names = [layer.name for layer in model.layers if not layer.name.startswith(fused)]
    graph = converted.subgraphs[0]
    graph.tensors[graph.inputs[0]].name = "image"
    for name, operator in zip(names, graph.operators, strict=True):
        graph.tensors[operator.outputs[0]].name = name
        roles = ("shape",) if name == "flatten" else ("weights", "bias")
        for role, index in zip(roles, operator.inputs[1:], strict=False):
            if converted.buffers[graph.tensors[index].buffer].data is not None:
                graph.tensors[index].name = f"{name}/{role}"
    return bytes(flatbuffer_utils.convert_object_to_bytearray(converted))


def accuracy(content: bytes, data: Split) -> float:
    """Measures top-1 accuracy of the converted file itself, on raw pixels."""
    interpreter = tf.lite.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    input_index = interpreter.get_input_details()[0]["index"]
    output_index = interpreter.get_output_details()[0]["index"]
    correct = 0
    for image, label in zip(data.images, data.labels, strict=True):
        interpreter.set_tensor(input_index, image[np.newaxis].astype(np.float32))
        interpreter.invoke()
        correct += int(interpreter.get_tensor(output_index).argmax() == label)
    return correct / len(data.labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="folder of the four gzipped IDX files (default: %(default)s)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=Path(__file__).parent,
        help="folder to write to (default: beside this script)",
    )
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        sys.exit(f"{arguments.data} is missing: install dataset-fashion-mnist, or pass --data")

    keras.utils.set_random_seed(SEED)
    tf.config.experimental.enable_op_determinism()
    training = read_split(arguments.data, "train")
    test = read_split(arguments.data, "t10k")
    shipped = test.head(EVAL_SAMPLES)

    content = convert(for_raw_pixels(train(training)))
    scores = accuracy(content, test), accuracy(content, shipped)
    print(f"top-1: {scores[0]:.2%} on the test set, {scores[1]:.2%} on its first {EVAL_SAMPLES}")
    if min(scores) < MIN_ACCURACY:
        sys.exit(f"accuracy is below {MIN_ACCURACY:.0%}; nothing was written")

    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / "model.tflite").write_bytes(content)
    np.save(arguments.output / "calibration.npy", training.images[:CALIBRATION_SAMPLES])
    np.save(arguments.output / "eval.npy", shipped.images)
    np.save(arguments.output / "labels.npy", shipped.labels.astype(np.int32))


if __name__ == "__main__":
    main()
