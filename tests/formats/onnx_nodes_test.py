"""ONNX's own tests of one node, for all of its operators.

Each either passes or is refused. docs/onnx.md gives the counts and names what is refused, and is
checked too, so a test that stops passing cannot hide among the refusals.
"""

import re
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx_models import ROOT, Net, RefusedError, TestCase, operators, run, run_oracle

CASES = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
PAGE = (ROOT / "docs" / "onnx.md").read_text()
HELD_NAMES = "FLOAT INT8 UINT8 INT16 INT32 INT64 BOOL"
HELD = {getattr(TensorProto, name) for name in HELD_NAMES.split()}

# The inputs that decide a shape, a scale or a recurrent layer's weights, and so must be constants.
FROM_SECOND = """AffineGrid CenterCropPad Col2Im DFT Dropout Expand Reshape Resize ReverseSequence
    Slice Split Squeeze STFT Tile TopK Trilu Unsqueeze Upsample"""
ALL = "BlackmanWindow ConstantOfShape HammingWindow HannWindow If MelWeightMatrix Range"
CONSTANT_INPUTS = {
    **dict.fromkeys(FROM_SECOND.split(), range(1, 5)),
    **dict.fromkeys(ALL.split(), range(5)),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear", "OneHot"], (1, 2)),
    "CumSum": (1,),
    "Loop": (0, 1),
    "MaxUnpool": (2,),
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


# Their stored results hold 1.9e-7 where the exact one is 0. NumPy's float64 stands in for them.
NOISY = re.compile(r"test_dft_inverse(_opset19)?")


def listed_operators():
    """ONNX's own, since it has no tests of ONNX Runtime's."""
    section = PAGE.split("## Operators")[1].split("\n##")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("| ")]
    return set(re.findall(r"\b[A-Z]\w+", " ".join(rows)))


def missing_operators():
    return set(
        re.findall(r"\b[A-Z]\w+", PAGE.split("These operators are refused:")[1].split(".")[0])
    )


def one_node_cases():
    for folder in sorted(CASES.iterdir()):
        model = onnx.load(folder / "model.onnx")
        if len(model.graph.node) == 1 and model.graph.node[0].domain == "":
            yield folder, model, model.graph.node[0].op_type


def has_held_types(graph, held=HELD):
    return all(port.type.tensor_type.elem_type in held for port in [*graph.input, *graph.output])


def necessary_constants(node):
    fixed = (1,) if node.op_type.startswith("Reduce") else CONSTANT_INPUTS.get(node.op_type, ())
    return {name for i, name in enumerate(node.input) if i in fixed and name}


def later_inputs(graph):
    return {port.name for port in graph.input[1:]}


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


def bind_inputs(graph, tensors, constants):
    """Makes constants of the named inputs, and gives the values of the rest."""
    values = []
    for port, tensor in zip(graph.input, tensors, strict=True):
        array = np.zeros(1) if tensor is None else numpy_helper.to_array(tensor)
        if array.dtype.name == "bfloat16":
            array = array.astype(np.float32)
        if tensor is not None and (port.name in constants or not fits_a_data_file(array)):
            tensor.name = port.name
            graph.initializer.append(tensor)
        else:
            values.append(array if array.dtype.kind in "biuf" else np.zeros(1))
    if not values:  # The command needs an input to count samples by.
        graph.input.append(helper.make_tensor_value_info("unused", TensorProto.FLOAT, [1]))
        values.append(np.zeros(1, np.float32))
    return values


class NodeTests(TestCase):
    def compare(self, folder, model, constants):
        tensors = read_tensors(folder, "input", model.graph.input)
        inputs = bind_inputs(model.graph, tensors, constants)
        # Not and GlobalMaxPool are tested at opset 1, and have not changed since.
        model.opset_import[0].version = max(model.opset_import[0].version, 7)
        onnx.save(model, self.path)
        found = run(self.path, inputs)
        expected = read_tensors(folder, "output", model.graph.output)
        expected = [numpy_helper.to_array(tensor) for tensor in expected]
        if FAULTY.fullmatch(folder.name):
            for tensor in model.graph.initializer:  # It takes no float16 scales.
                if tensor.data_type == TensorProto.FLOAT16:
                    wide = numpy_helper.to_array(tensor).astype(np.float32)
                    tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
            fixed = {tensor.name for tensor in model.graph.initializer}
            for port in [port for port in model.graph.input if port.name in fixed]:
                model.graph.input.remove(port)
            onnx.save(model, self.path)
            expected = run_oracle(self.path, inputs)
        if NOISY.fullmatch(folder.name):
            signal = np.fft.ifft(inputs[0] @ np.array([1, 1j]), axis=1)
            expected = [np.stack([signal.real, signal.imag], -1).astype(np.float32)]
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

    def tally(self, cases, choose_constants):
        """The operators of the tests that pass, and of those that are refused."""
        passed, refused = [], []
        for folder, model, op in cases:
            with self.subTest(folder.name):
                try:
                    self.compare(folder, model, choose_constants(model.graph))
                    passed.append(op)
                except RefusedError as error:
                    refused.append(op)
                    print(folder.name, str(error).split("model.onnx: ")[-1])
                    self.assertRegex(str(error), "supported|must be a constant")
        counts = f"{len(passed)} pass and {len(refused)} are refused"
        print(counts)
        self.assertTrue(counts in PAGE, f"docs/onnx.md should say that {counts}")
        return passed, refused

    def test_all_operators_with_later_inputs_constant(self):
        cases = [case for case in one_node_cases() if has_held_types(case[1].graph)]
        passed, refused = self.tally(cases, later_inputs)
        self.assertGreaterEqual(len(passed), 0.8 * len(cases))
        self.assertEqual(set(refused) - listed_operators(), missing_operators())
        self.assertLessEqual(set(passed), listed_operators())

    def test_listed_operators_with_computed_inputs_and_half_precision(self):
        listed = listed_operators()
        cases = [
            (folder, model, op)
            for folder, model, op in one_node_cases()
            if op in listed
            and has_held_types(model.graph, HELD | {TensorProto.FLOAT16, TensorProto.BFLOAT16})
            and not (
                has_held_types(model.graph)
                and necessary_constants(model.graph.node[0]) == later_inputs(model.graph)
            )
        ]
        self.tally(cases, lambda graph: necessary_constants(graph.node[0]))

    def test_other_types_are_refused_by_name(self):
        for name, kind in (
            ("add_uint32", "uint32"),
            ("cumsum_1d", "float64"),
            ("equal_string", "string"),
        ):
            with self.assertRaisesRegex(RefusedError, f"type {kind} is not supported"):
                operators(CASES / f"test_{name}" / "model.onnx")

    def test_log_sum_exp_in_float32(self):
        net = Net()
        large = net.op("Mul", net.input(3, 4, 5), 100.0)
        self.check(net, net.op("ReduceLogSumExp", large, [0, 2], keepdims=0))


if __name__ == "__main__":
    unittest.main()
