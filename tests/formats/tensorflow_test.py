"""Holds import, export and recurrent models to TensorFlow, on models that it converts here."""

import unittest

import numpy as np
import tensorflow as tf
from command import CORPUS, EXAMPLE, MODEL, ROOT, CommandTest
from flatbuffers import flexbuffers
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

RANDOM = np.random.default_rng(0)
RESOLVERS = tf.lite.experimental.OpResolverType
layers = tf.keras.layers


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def with_reference_depthwise(path):
    """The reference kernel takes 4-bit weights, but is not registered for their version, 7."""
    model = flatbuffer_utils.read_model(str(path))
    for code in model.operatorCodes:
        if code.builtinCode == schema.BuiltinOperator.DEPTHWISE_CONV_2D and code.version == 7:
            code.version = 3
    flatbuffer_utils.write_model(model, str(copy := path.with_name("reference.tflite")))
    return copy


def run_oracle(path, inputs, resolver=RESOLVERS.BUILTIN_REF, stream=False):
    try:
        interpreter = tf.lite.Interpreter(str(path), experimental_op_resolver_type=resolver)
    except ValueError:  # The reference resolver lacks CEIL, ROUND and later versions of others.
        resolver = RESOLVERS.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = tf.lite.Interpreter(str(path), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    results = []
    for sample in zip(*inputs, strict=True):
        if not stream:
            interpreter.reset_all_variables()
        for detail, value in zip(interpreter.get_input_details(), sample, strict=True):
            interpreter.set_tensor(
                detail["index"], value.reshape(detail["shape"]).astype(detail["dtype"])
            )
        interpreter.invoke()
        results.append(
            [interpreter.get_tensor(end["index"]) for end in interpreter.get_output_details()]
        )
    return [np.stack(outputs) for outputs in zip(*results, strict=True)]


def as_int(x):
    return tf.cast(x * 5, tf.int32)


def rows(x):
    return tf.argmin(x, axis=0, output_type=tf.int32)


TABLE = normal(4, 5)
FUNCTIONS = {
    "square": lambda x, y: tf.square(x) + y,
    "pow": lambda x, y: tf.pow(tf.abs(x), y),
    # No arithmetic here: the optimized DEQUANTIZE is a float step off, which would decide ties.
    "rounding": lambda x, y: [tf.floor(x), tf.math.ceil(y), tf.round(x), tf.sign(x)],
    "floor_div": lambda x, y: [x // y, x % y],
    "integers": lambda x, y: [as_int(x) // 3, as_int(x) % -3, as_int(x) * as_int(y) - 1],
    "trigonometry": lambda x, y: [tf.sin(x), tf.cos(y)],
    "comparisons": lambda x, y: [x < y, x <= y, x > y, x >= y, as_int(x) == as_int(y), x != y],
    "logic": lambda x, y: [
        (x < 0) & (y < 0),
        (x < 0) | (y < 0),
        ~tf.reduce_any(x < y, 1),
        tf.reduce_all(x < 1, 0),
    ],
    "select": lambda x, y: [tf.where(x < y, x, y[0]), tf.compat.v1.where(x[:, 0] < 0, x, y)],
    "reductions": lambda x, y: [
        tf.reduce_min(x, 0),
        tf.reduce_prod(y, -1, keepdims=True),
        tf.argmin(x, 1),
    ],
    "gather_nd": lambda x, y: tf.gather_nd(x, tf.stack([rows(y)[:3], [0, 5, 2]], 1)),
    "lookup": lambda x, y: tf.nn.embedding_lookup(TABLE, rows(x)) + tf.one_hot(rows(y), 5),
    "reverse": lambda x, y: tf.reverse(x, [0, 1]) + y,
    "broadcast": lambda x, y: [tf.broadcast_to(x[:, :1], [2, 4, 3]), tf.fill([2, 2], y[0, 0])],
    "cumsum": lambda x, y: tf.cumsum(x, 1, exclusive=True) + tf.cumsum(y, 0, reverse=True),
    "top_k": lambda x, y: list(tf.math.top_k(x + y, 3)),
    "loop": lambda x, y: tf.while_loop(lambda i, z: i < 3, lambda i, z: (i + 1, z * y + 1), (0, x))[
        1
    ],
}


def unet():
    x = tf.keras.Input((32, 32, 3), batch_size=1)
    high = layers.Conv2D(8, 3, padding="same", activation="relu")(x)
    low = layers.Conv2D(16, 3, padding="same", activation="relu")(layers.MaxPool2D()(high))
    ups = [
        layers.Conv2DTranspose(8, 3, 2, "same")(low),
        layers.UpSampling2D(interpolation="bilinear")(low),
    ]
    return tf.keras.Model(
        x, layers.Conv2D(2, 1, activation="sigmoid")(layers.Concatenate()([high, *ups]))
    )


def attention():
    x = tf.keras.Input((12, 32), batch_size=1)
    mixed = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 8)(x, x))
    return tf.keras.Model(x, layers.Dense(32)(layers.Dense(64, activation="gelu")(mixed)))


def application(name):
    model = getattr(tf.keras.applications, name)(weights=None, input_shape=(96, 96, 3), classes=10)
    for layer in model.layers:  # Otherwise its activations fade to nothing.
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(normal(8, 96, 96, 3), training=True)
    return model


class TensorFlowTest(CommandTest):
    def save(self, converter, samples=None, types=None):
        if samples is not None:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: map(list, zip(*samples, strict=True))
        if types is not None:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.target_spec.supported_types = types
        (self.folder / "m.tflite").write_bytes(converter.convert())
        return self.folder / "m.tflite"

    def save_function(self, function, *shapes, **options):
        concrete = tf.function(function).get_concrete_function(*map(tf.TensorSpec, shapes))
        return self.save(
            tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module()), **options
        )

    def assert_same(self, found, expected, tolerance):
        for ours, theirs in zip(found, expected, strict=True):
            self.assertEqual((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
            allowed = tolerance * max(1, float(np.abs(theirs.astype(float)).max()))
            np.testing.assert_allclose(ours.astype(float), theirs, rtol=0, atol=allowed)

    def check(self, path, inputs, tolerance=1e-5):
        self.assert_same(self.run_model(path, inputs), run_oracle(path, inputs), tolerance)

    def test_operators_without_a_shared_case(self):
        inputs = [normal(8, 4, 6), normal(8, 4, 6)]
        inputs[0][0, 0] = np.arange(-2.5, 3)  # Ties.
        for name, function in FUNCTIONS.items():
            with self.subTest(name):
                path = self.save_function(function, (4, 6), (4, 6))
                self.check(path, inputs)
                self.octavo("convert", path, "-o", "again.tflite")
                self.assert_same(
                    run_oracle(self.folder / "again.tflite", inputs), run_oracle(path, inputs), 1e-5
                )
            with self.subTest(name + " int8"):
                if name != "loop":  # The converter cannot calibrate it.
                    self.check(self.save_function(function, (4, 6), (4, 6), samples=inputs), inputs)

    def test_shape_arithmetic_folds_away(self):
        def function(x):
            count = tf.shape(x)[0]
            return (
                tf.reshape(x, [count, -1])
                + tf.cast(tf.range(count)[:, None], tf.float32)
                + tf.zeros_like(x)[:, 0, :1]
            )

        path, x = self.save_function(function, (None, 2, 3)), normal(1, 5, 2, 3)
        found = self.run_model(path, [x], "--input-shape", "5x2x3")[0][0]
        np.testing.assert_allclose(found, function(x[0]), atol=1e-6)

    def test_half_and_sparse_weights(self):
        model = tf.keras.Sequential([tf.keras.Input((32,), batch_size=1), layers.Dense(16)])
        model.set_weights(
            [
                normal(32, 16) * (RANDOM.random((8, 1, 16)) < 0.2).repeat(4, 1).reshape(32, 16),
                normal(16),
            ]
        )
        self.check(
            self.save(tf.lite.TFLiteConverter.from_keras_model(model), types=[tf.float16]),
            [normal(3, 1, 32)],
        )
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        converter.optimizations = [tf.lite.Optimize.EXPERIMENTAL_SPARSITY]
        path, x = self.save(converter), normal(3, 1, 32)
        self.assertTrue(
            any(t.sparsity for t in flatbuffer_utils.read_model(str(path)).subgraphs[0].tensors)
        )
        np.testing.assert_allclose(self.run_model(path, [x])[0][:, 0], model(x[:, 0]), atol=1e-5)

    def test_detection(self):
        shapes = [(1, 60, 4), (1, 60, 4), (60, 4)]
        path = self.save_function(lambda a, b, c: [a + b, a * b, a - c, a / c], *shapes)
        model = flatbuffer_utils.read_model(str(path))
        graph, code = model.subgraphs[0], model.operatorCodes[0]
        code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
        code.customCode = "TFLite_Detection_PostProcess"
        graph.inputs = sorted(graph.inputs, key=lambda i: graph.tensors[i].name)
        graph.operators, model.signatureDefs = [schema.OperatorT()], []
        graph.operators[0].inputs, graph.operators[0].outputs = graph.inputs, graph.outputs
        inputs = [
            normal(3, *shapes[0]),
            RANDOM.random((3, *shapes[1]), "f"),
            RANDOM.random((3, 60, 4), "f"),
        ]
        for regular in (False, True):
            options = {
                "max_detections": 8,
                "max_classes_per_detection": 1,
                "num_classes": 3,
                "use_regular_nms": regular,
                "detections_per_class": 4,
            }
            options |= {
                "nms_score_threshold": 0.3,
                "nms_iou_threshold": 0.4,
                "y_scale": 10.0,
                "x_scale": 9.0,
                "h_scale": 5.0,
                "w_scale": 4.0,
            }
            graph.operators[0].customOptions = list(flexbuffers.Dumps(options))
            flatbuffer_utils.write_model(model, str(path))
            self.assert_same(
                self.run_model(path, inputs),
                run_oracle(path, inputs, RESOLVERS.BUILTIN_WITHOUT_DEFAULT_DELEGATES),
                1e-5,
            )

    def test_unsupported_operators_are_listed_at_once(self):
        path = self.save_function(lambda x: tf.linalg.diag(tf.math.atan2(x + 1, x)), (4,))
        self.refused("unsupported operators: ATAN2 (1 node), MATRIX_DIAG (1 node)", "inspect", path)

    def test_keras_networks(self):
        tf.keras.utils.set_random_seed(0)
        for model in (
            unet(),
            attention(),
            application("MobileNetV3Small"),
            application("EfficientNetB0"),
        ):
            samples = [normal(3, 1, *model.input_shape[1:])]
            for calibration in (None, samples):
                with self.subTest(model.name, quantized=calibration is not None):
                    path = self.save(tf.lite.TFLiteConverter.from_keras_model(model), calibration)
                    self.check(path, samples, 1e-3 if calibration is None else 0)

    def test_keras_recurrent_layers(self):
        tf.keras.utils.set_random_seed(0)
        for layer in (
            layers.LSTM(24, return_sequences=True),
            layers.LSTM(24, stateful=True),
            layers.GRU(24, return_sequences=True, bias_initializer="normal"),
            layers.GRU(24, reset_after=False, bias_initializer="normal"),
            layers.Bidirectional(layers.LSTM(24, return_sequences=True)),
        ):
            with self.subTest(layer.name):
                model = tf.keras.Sequential([tf.keras.Input((16, 10), batch_size=2), layer])
                path, x = (
                    self.save(tf.lite.TFLiteConverter.from_keras_model(model)),
                    normal(64, 2, 16, 10),
                )
                self.assert_same(
                    self.run_model(path, [x], "--stream"), run_oracle(path, [x], stream=True), 1e-5
                )
                np.save(self.folder / "x.npy", x)
                self.octavo(
                    "quantize",
                    path,
                    "--calibration",
                    "x.npy",
                    "--stream",
                    "--recipe=int8",
                    "--min-sqnr",
                    28,
                    "-o",
                    "m.octavo",
                )
                nodes = self.json("inspect", "m.octavo")["nodes"]
                self.assertTrue({"lstm", "gru"} & {node["op"] for node in nodes})
                self.assertNotIn("float32", {node["type"] for node in nodes})

    def test_an_exported_mix_of_int8_and_int16_gives_our_bits(self):
        (self.folder / "r.toml").write_text('[[rule]]\nnames = "block2*"\nactivations = "int16"\n')
        data = EXAMPLE / "calibration.npy"
        self.octavo("quantize", MODEL, "--calibration", data, "--recipe=r.toml", "-o", "m.octavo")
        self.assertIn("int16", {node["type"] for node in self.json("inspect", "m.octavo")["nodes"]})
        self.octavo("convert", "m.octavo", "-o", "m.tflite")
        inputs = [np.load(data)[:64].astype(np.float32)]
        ours = self.run_model("m.octavo", inputs)
        self.assert_same(ours, run_oracle(self.folder / "m.tflite", inputs), 0)

    @unittest.skipUnless(CORPUS.is_dir(), "the shared models are absent")
    def test_exported_models_give_our_bits(self):
        for name, task in {
            "resnet8": "cifar10",
            "vww": "vww",
            "kws": "kws",
            "anomaly": "anomaly",
            "mnist_lstm": "mnist",
        }.items():
            for recipe in ("int8",) if name == "mnist_lstm" else ("int8", "int16", "int4"):
                with self.subTest(name, recipe=recipe):
                    data = CORPUS / "data" / f"{task}.calibration.npy"
                    model = CORPUS / "models" / f"{name}_float.tflite"
                    self.octavo(
                        "quantize",
                        model,
                        "--calibration",
                        data,
                        "--recipe",
                        recipe,
                        "--min-sqnr",
                        0,
                        "-o",
                        "m.octavo",
                    )
                    self.octavo("convert", "m.octavo", "-o", "m.tflite")
                    inputs = [np.load(data)[:10].astype(np.float32)]
                    ours = self.run_model("m.octavo", inputs)
                    path = self.folder / "m.tflite"
                    self.assert_same(ours, run_oracle(with_reference_depthwise(path), inputs), 0)
                    if recipe != "int16":
                        self.assert_same(ours, run_oracle(path, inputs, RESOLVERS.AUTO), 0.1)

    @unittest.skipUnless(CORPUS.is_dir(), "the shared models are absent")
    def test_exported_operators_give_our_results(self):
        paths = sorted((ROOT.parent / "shared" / "operators").glob("*.tflite"))
        # Refused, or beyond the reference resolver: see that folder's README.
        unfit = (
            "quirk",
            "div_uint8",
            "sum_int",
            "svdf_rank_1_int8",
            "svdf_rank_2_int8",
            "elu_",
            "resize_bilinear_uint8",
        )
        for path in paths:
            if any(part in path.stem.replace("relu", "").replace("gelu", "") for part in unfit):
                continue
            with self.subTest(path.stem), np.load(path.with_suffix(".inputs.npz")) as arrays:
                inputs = [arrays[f"input_{i}"][:1] for i in range(len(arrays))]
                self.octavo("convert", path, "-o", "m.tflite")
                tolerance = 1e-5 if path.stem.endswith(("float", "hybrid")) else 0
                self.assert_same(
                    run_oracle(self.folder / "m.tflite", inputs),
                    self.run_model(path, inputs),
                    tolerance,
                )


if __name__ == "__main__":
    unittest.main()
