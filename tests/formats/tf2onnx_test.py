"""Models that tf2onnx exports here, from Keras and from the corpus's trained .tflite files."""

import unittest

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from fitness import assert_quantizes
from keras import layers
from onnx_models import CORPUS, TestCase, operators


def gelu(x):
    """tf2onnx has no translation for the exact form."""
    return keras.activations.gelu(x, approximate=True)


class Exported(TestCase):
    def check(self, samples):
        self.assert_matches(self.path, [samples[-1:]], tolerance=1e-4)
        parts = self.folder / "calibration.npy", self.folder / "evaluation.npy"
        for path, part in zip(parts, np.array_split(samples, 2), strict=True):
            np.save(path, part[:, None])
        assert_quantizes(self, self.path, *parts)


class Keras(Exported):
    def setUp(self):
        super().setUp()
        keras.utils.set_random_seed(1)

    def export(self, x, y, samples):
        model = keras.Model(x, y)
        for layer in model.layers:  # With their initial statistics, the signal dies out.
            if isinstance(layer, layers.BatchNormalization):
                layer.momentum = 0.0
        model(samples, training=True)
        signature = [tf.TensorSpec(x.shape, x.dtype, "x")]
        function = tf.function(lambda x: model(x, training=False))
        tf2onnx.convert.from_function(function, signature, output_path=str(self.path))
        self.check(samples)
        return operators(self.path)

    def normal(self, *shape):
        return np.random.default_rng(1).standard_normal((256, *shape), np.float32)

    def test_mobilenet_v3(self):
        options = {"weights": None, "include_top": False, "pooling": "avg"}
        model = keras.applications.MobileNetV3Small((64, 64, 3), **options)
        found = self.export(model.input, model.output, 128 + 40 * self.normal(64, 64, 3))
        self.assertNotIn("transpose", found)

    def test_u_net(self):
        x = keras.Input((None, None, 3))
        skip = layers.SeparableConv2D(16, 3, padding="same", activation="swish")(x)
        y = layers.Conv2D(32, 3, padding="same", dilation_rate=2)(layers.MaxPooling2D()(skip))
        y = layers.LeakyReLU()(layers.BatchNormalization()(y))
        up = layers.Conv2DTranspose(16, 3, 2, "same", activation="relu")(y)
        y = layers.Concatenate()([skip, up, layers.UpSampling2D(interpolation="bilinear")(y)])
        self.export(x, layers.Conv2D(4, 1)(y), self.normal(16, 16, 3))

    def test_transformer(self):
        x = keras.Input((12,), dtype="int32")
        y = layers.Embedding(200, 32)(x)
        y = layers.LayerNormalization()(y + layers.MultiHeadAttention(4, 8)(y, y))
        y = layers.LayerNormalization()(y + layers.Dense(32)(layers.Dense(64, gelu)(y)))
        ids = np.random.default_rng(1).integers(0, 200, (256, 12), np.int32)
        found = self.export(x, layers.Dense(5)(layers.GlobalAveragePooling1D()(y)), ids)
        self.assertLessEqual({"attention", "layer_norm", "gelu_tanh"}, set(found))

    def test_lstm(self):
        x = keras.Input((10, 8))
        y = layers.Conv1D(16, 3, padding="causal", activation="relu")(x)
        y = layers.Bidirectional(layers.LSTM(16, return_sequences=True))(y)
        self.export(x, layers.Dense(4)(layers.LSTM(16)(y)), self.normal(10, 8))

    def test_gru(self):
        x = keras.Input((10, 8))
        self.export(x, layers.Dense(4)(layers.GRU(24)(x)), self.normal(10, 8))


@unittest.skipUnless(CORPUS.exists(), "it needs the corpus")
class Trained(Exported):
    def export(self, name, task):
        source = CORPUS / "models" / f"{name}_float.tflite"
        tf2onnx.convert.from_tflite(str(source), output_path=str(self.path))
        return np.load(CORPUS / "data" / f"{task}.eval.npy")[:400].astype(np.float32)

    def test_resnet8(self):
        self.check(self.export("resnet8", "cifar10").reshape(-1, 32, 32, 3))

    def test_keyword_spotting(self):
        self.check(self.export("kws", "kws").reshape(-1, 49, 10, 1))


if __name__ == "__main__":
    unittest.main()
