"""Loop, Scan and RNN, against ONNX Runtime."""

import itertools
import unittest

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx_models import Net, RefusedError, TestCase, nodes, octavo, operators, run, run_oracle, sqnr

TYPES = {"trip": TensorProto.INT64, "going": TensorProto.BOOL, "again": TensorProto.BOOL}


def body(inputs, steps, outputs, **constants):
    """Each step is "output = Operator input input..."."""

    def ports(names):
        kinds = [(name, TYPES.get(name, TensorProto.FLOAT)) for name in names.split()]
        return [
            helper.make_tensor_value_info(n, kind, [] if n in TYPES else None) for n, kind in kinds
        ]

    made = []
    for step in steps:
        output, _, kind, *operands = (step if isinstance(step, str) else step[0]).split()
        options = {} if isinstance(step, str) else step[1]
        made.append(helper.make_node(kind, operands, [output], name=output, **options))
    tensors = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    return helper.make_graph(made, "body", ports(inputs), ports(outputs), tensors)


class Loops(TestCase):
    def recurrence(self, net):
        """Reads a sequence and weights from outside, and has constants of its own."""
        x, weights = net.input(5, 2, 8), net.name(net.normal(8, 8) / 3)
        half = {"value": numpy_helper.from_array(np.float32(0.5))}
        steps = [
            f"row = Gather {x} trip",
            f"mixed = MatMul state {weights}",
            ("half = Constant", half),
        ]
        steps += ["scaled = Mul row half", "sum = Sum scaled mixed bias", "next = Tanh sum"]
        steps += ["again = Identity going", "seen = Neg next"]
        graph = body("trip going state", steps, "again next seen", bias=net.normal(8))
        return net.op("Loop", np.int64(5), np.True_, net.input(2, 8), body=graph, outputs=2)

    def test_a_counted_loop_is_unrolled(self):
        net = Net()
        self.assertEqual(self.check(net, *self.recurrence(net)).count("fully_connected"), 5)

    def test_an_unrolled_loop_quantizes(self):
        net = Net()
        net.save(self.path, self.recurrence(net)[1])
        samples, model = self.folder / "x.npz", self.folder / "m.octavo"
        np.savez(samples, x0=net.normal(64, 5, 2, 8), x1=net.normal(64, 2, 8))
        octavo("quantize", self.path, "--calibration", samples, "-o", model)
        self.assertGreater(
            sqnr(run_oracle(self.path, net.values)[0], run(model, net.values)[0]), 25
        )

    def test_a_counter_ends_a_loop_whose_value_grows(self):
        net = Net()
        steps = ["again = Less trip two", "twice = Add x x", ("y = Concat x twice", {"axis": 0})]
        graph = body("trip going x", steps, "again y", two=np.int64(2))
        self.check(net, net.op("Loop", "", np.True_, net.input(3), body=graph))

    def test_loops_nest(self):
        net = Net()
        steps = ["again = Identity going", "b = Mul a gain"]
        inner = body("trip going a", steps, "again b", gain=net.normal(3))
        steps = [("y = Loop trip going x", {"body": inner}), "again = Identity going"]
        for graph_input in inner.input[:2]:
            graph_input.name += "_inner"
        inner.node[0].input[0], inner.node[0].output[0] = "going_inner", "again_inner"
        inner.output[0].name = "again_inner"
        graph = body("trip going x", steps, "again y")
        self.check(net, net.op("Loop", np.int64(4), np.True_, net.input(3), body=graph))

    def doubling(self, net, limit):
        steps = ["y = Add x x", ("peak = ReduceMax y", {"keepdims": 0}), "again = Less peak top"]
        graph = body("trip going x", steps, "again y peak", top=np.float32(20))
        return net.op("Loop", limit, np.True_, net.input(3), body=graph, outputs=2)

    def test_the_data_may_end_a_bounded_loop(self):
        net = Net()
        net.save(self.path, *self.doubling(net, np.int64(6)))
        for peak, trips in (30, 1), (3, 3), (0.01, 6):
            inputs = [np.float32([-1, peak, 0])]
            self.assert_matches(self.path, inputs)
            self.assertEqual(len(run(self.path, inputs)[1]), trips)

    def test_what_has_no_bound_is_refused(self):
        for limit in "", np.int64(2**63 - 1):
            net = Net()
            net.save(self.path, *self.doubling(net, limit))
            with self.assertRaisesRegex(RefusedError, "Loop_0.*trip count of up to 4096"):
                operators(self.path)
        net = Net()
        endless = body("trip going x", ["again = Identity going", "y = Neg x"], "again y")
        net.save(self.path, net.op("Loop", "", np.True_, net.input(3), body=endless))
        with self.assertRaisesRegex(RefusedError, "more than 4096 trips"):
            operators(self.path)

    def test_unsupported_operators_of_a_body_are_listed_with_the_rest(self):
        net = Net()
        graph = body("trip going x", ["again = Identity going", "y = Bernoulli x"], "again y")
        x = net.op("Det", net.input(3, 3))
        net.save(self.path, net.op("Loop", np.int64(2), np.True_, x, body=graph))
        with self.assertRaisesRegex(RefusedError, r"Bernoulli \(1 node\), Det"):
            operators(self.path)

    def test_a_scan_along_any_axis_in_either_direction(self):
        net = Net()
        graph = body("s a b", ["p = Mul s a", "t = Add p b", "u = Neg t"], "t p u")
        options = {"scan_input_axes": [0, -1], "scan_input_directions": [1, 0]}
        options |= {"scan_output_axes": [1, -1], "scan_output_directions": [0, 1]}
        operands = net.input(2, 3), net.input(4, 2, 3), net.input(2, 3, 4)
        self.check(
            net, *net.op("Scan", *operands, body=graph, num_scan_inputs=2, outputs=3, **options)
        )


class PlainRecurrence(TestCase):
    def layer(self, net, direction, activation, steps):
        count = 2 if direction == "bidirectional" else 1
        weights = (
            net.normal(count, 5, 3) / 2,
            net.normal(count, 5, 5) / 4,
            net.normal(count, 10) / 4,
        )
        operands = net.input(4, 2, 3, declared=[steps, 2, 3]), *weights, "", net.input(count, 2, 5)
        options = {"hidden_size": 5, "direction": direction, "activations": [activation] * count}
        return net.op("RNN", *operands, outputs=2, **options)

    def test_each_direction_and_activation(self):
        directions = ("forward", "reverse", "bidirectional")
        for direction, (activation, steps) in itertools.product(
            directions, [("Tanh", "T"), ("Relu", 4)]
        ):
            with self.subTest(direction=direction, activation=activation):
                net = Net()
                self.check(net, *self.layer(net, direction, activation, steps))

    def test_it_runs_on_the_integer_kernel(self):
        net = Net()
        net.save(self.path, self.layer(net, "forward", "Tanh", 4)[0])
        samples, model = self.folder / "x.npz", self.folder / "m.octavo"
        np.savez(samples, x0=net.normal(64, 4, 2, 3), x1=np.tanh(net.normal(64, 1, 2, 5)))
        net.values[1] = np.tanh(net.values[1])
        octavo("quantize", self.path, "--calibration", samples, "--recipe", "int8", "-o", model)
        self.assertEqual([node["type"] for node in nodes(model) if node["op"] == "gru"], ["int8"])
        self.assertGreater(
            sqnr(run_oracle(self.path, net.values)[0], run(model, net.values)[0]), 30
        )


if __name__ == "__main__":
    unittest.main()
