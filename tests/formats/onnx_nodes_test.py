"""ONNX's own node tests, for every operator that docs/onnx.md lists.

Each either passes or is refused. The page's counts are checked too, so a test that stops passing
cannot hide among the refusals.
"""

import re
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_models import ROOT, Net, RefusedError, TestCase, run, run_oracle

CASES = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
PAGE = (ROOT / "docs" / "onnx.md").read_text()

# The inputs that decide a shape, a scale or a recurrent layer's weights, and so must be constants.
FROM_SECOND = "Reshape Squeeze Unsqueeze Slice Split Tile Expand Resize Upsample TopK Trilu Dropout"
CONSTANT_INPUTS = {
    **dict.fromkeys(FROM_SECOND.split(), range(1, 5)),
    **dict.fromkeys(["ConstantOfShape", "Range", "If"], range(3)),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], (1, 2)),
    "CumSum": (1,),
    "NonMaxSuppression": (2, 3, 4),
    "Pad": (1, 3),
    "QLinearConv": range(1, 9),
    "QLinearMatMul": (1, 2, 4, 5, 6, 7),
    "LSTM": (1, 2, 3, 4, 7),
    "GRU": (1, 2, 3, 4),
}


# Their stored results wrap around where the operator is specified to saturate, or hold NaN for a
# row of zeros. ONNX Runtime contradicts them too, and stands in for them.
FAULTY = re.compile(r"test_qlinearmatmul_.D_int8_.*|test_l2normalization_axis_0")


def listed_operators():
    """ONNX's own, since it has no tests of ONNX Runtime's."""
    section = PAGE.split("## Operators")[1].split("\n##")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("| ")]
    return set(re.findall(r"\b[A-Z]\w+", " ".join(rows)))


def read_tensors(folder, prefix, ports):
    """None stands for a value that is not a tensor."""
    return [
        onnx.load_tensor(folder / "test_data_set_0" / f"{prefix}_{i}.pb")
        if port.type.HasField("tensor_type")
        else None
        for i, port in enumerate(ports)
    ]


def fits_a_data_file(array):
    return array.size > 0 and (array.dtype.kind != "f" or np.isfinite(array).all())


def bind_inputs(graph, tensors):
    """Makes constants of the inputs that need to be, and gives the values of the rest."""
    node = graph.node[0]
    fixed = (1,) if node.op_type.startswith("Reduce") else CONSTANT_INPUTS.get(node.op_type, ())
    names = {name for i, name in enumerate(node.input) if i in fixed}
    values = []
    for port, tensor in zip(graph.input, tensors, strict=True):
        array = np.zeros(1) if tensor is None else numpy_helper.to_array(tensor)
        if array.dtype.name == "bfloat16":
            array = array.astype(np.float32)
        if tensor is not None and (port.name in names or not fits_a_data_file(array)):
            tensor.name = port.name
            graph.initializer.append(tensor)
        else:
            values.append(array if array.dtype.kind in "biuf" else np.zeros(1))
    if not values:  # The command needs an input to count samples by.
        graph.input.append(helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [1]))
        values.append(np.zeros(1, np.float32))
    return values


class NodeTests(TestCase):
    def compare(self, folder, model):
        inputs = bind_inputs(model.graph, read_tensors(folder, "input", model.graph.input))
        # Not is tested at opset 1, and has not changed since.
        model.opset_import[0].version = max(model.opset_import[0].version, 7)
        onnx.save(model, self.path)
        found = run(self.path, inputs)
        expected = read_tensors(folder, "output", model.graph.output)
        expected = [numpy_helper.to_array(tensor) for tensor in expected]
        if FAULTY.fullmatch(folder.name):
            for tensor in model.graph.initializer:  # It takes no float16 scales.
                if tensor.data_type == onnx.TensorProto.FLOAT16:
                    wide = numpy_helper.to_array(tensor).astype(np.float32)
                    tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
            fixed = {tensor.name for tensor in model.graph.initializer}
            for port in [port for port in model.graph.input if port.name in fixed]:
                model.graph.input.remove(port)
            onnx.save(model, self.path)
            expected = run_oracle(self.path, inputs)
        for ours, theirs in zip(found, expected, strict=True):
            if theirs.dtype.name in ("float16", "bfloat16"):  # Those are computed in float32.
                self.assertEqual(ours.dtype, np.float32)
                ours, theirs = (
                    ours.astype(theirs.dtype).astype(np.float32),
                    theirs.astype(np.float32),
                )
            self.assertEqual((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
            if theirs.dtype.kind == "f":
                # ONNX's own tolerances.
                np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-7)
            else:
                np.testing.assert_array_equal(ours, theirs)

    def test_each_passes_or_is_refused(self):
        listed = listed_operators()
        passed, refused = [], []
        for folder in sorted(CASES.iterdir()):
            model = onnx.load(folder / "model.onnx")
            if len(model.graph.node) != 1 or model.graph.node[0].op_type not in listed:
                continue
            with self.subTest(folder.name):
                try:
                    self.compare(folder, model)
                    passed.append(model.graph.node[0].op_type)
                except RefusedError as error:
                    refused.append(folder.name)
                    print(folder.name, str(error).split("model.onnx: ")[-1])
                    self.assertNotIn(f"operator: {model.graph.node[0].op_type} ", str(error))
                    self.assertRegex(str(error), "supported|must be a constant")
        print(f"{len(passed)} pass and {len(refused)} are refused")
        self.assertTrue(f"{len(passed)} pass and {len(refused)} are refused" in PAGE)
        # ONNX has only float64 tests of these.
        self.assertEqual(listed - set(passed), {"Einsum", "ReduceLogSumExp"})

    def test_log_sum_exp_in_float32(self):
        net = Net()
        large = net.op("Mul", net.input(3, 4, 5), 100.0)
        self.check(net, net.op("ReduceLogSumExp", large, [0, 2], keepdims=0))


if __name__ == "__main__":
    unittest.main()
