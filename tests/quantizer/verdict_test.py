"""The verdict goes by what an output is for. Each fault here looks harmless to a plain SQNR."""

import unittest

import numpy as np
from onnx_models import Net
from tasks import TaskTest, dense, trunk


class Verdict(TaskTest):
    def judge(self, build, fault, *flags, status=1):
        """Compares build(net) with fault(net, build(net)), and gives the first output's fields."""
        self.net, other = Net(), Net()
        self.prepare(build(self.net))
        other.save(self.folder / "other.onnx", fault(other, build(other)))
        arguments = ["model.onnx", "other.onnx", "--data", "fresh.npz", *flags]
        self.result = self.json("verify", *arguments, status=status)
        return self.result["outputs"][0]

    def fails(self, build, fault, kind, message):
        output = self.judge(build, fault)
        self.assertEqual(output["kind"], kind)
        self.assertGreater(output["sqnr_db"], 20)
        self.assertIn(message, self.result["failures"][0])
        self.judge(build, fault, "--min-sqnr", "20", status=0)  # That limit keeps its meaning.
        self.judge(build, lambda net, y: y, status=0)

    def test_error_is_measured_about_the_spread(self):
        def build(net):
            return dense(net, net.input(1, 8), 8, 1, bias=1000)

        self.fails(build, lambda net, y: net.op("Round", y), "values", "about its spread")

    def test_columns_in_different_units_each_count(self):
        def build(net):
            return dense(net, net.input(1, 8), 8, 3, gain=np.array([1000, 1, 100]))

        self.fails(build, lambda net, y: net.op("Round", y), "values", "in column 1")

    @staticmethod
    def masked(net):
        x = net.input(1, 8)
        return net.op("Where", net.op("Less", x, -0.3), -1e9, dense(net, x, 8, 8))

    def test_masked_entries_count_for_nothing(self):
        self.fails(self.masked, lambda net, y: net.op("Round", y), "scores", "about its spread")
        self.judge(self.masked, lambda net, y: net.op("Max", y, -2e8), status=0)

    def test_masked_entries_must_stay_masked(self):
        self.judge(self.masked, lambda net, y: net.op("Max", y, -10.0))
        self.assertIn("masked entries", self.result["failures"][0])

    def test_a_large_negative_column_is_no_mask(self):
        def build(net):
            return dense(net, net.input(1, 8), 8, 2, bias=np.array([-5000, 0]))

        def fault(net, y):
            return net.op("Add", y, np.array([2, 0], np.float32))

        self.judge(build, fault)

    def test_rare_positive_scores_are_the_point(self):
        def build(net):
            return dense(net, net.input(50, 8), 8, 4, gain=20, bias=-50)

        def fault(net, y):
            return net.op("Min", y, -0.5)

        self.fails(build, fault, "scores", "in its highest scores")
        self.judge(build, fault, "--output-kind", "values", status=0)

    def test_small_probabilities_are_judged_in_log_odds(self):
        def build(net):
            return net.op("Sigmoid", dense(net, net.input(1, 8), 8, 1, gain=2, bias=-7))

        self.fails(build, lambda net, y: net.op("Max", y, 3e-4), "probabilities", "log-odds")

    def test_probabilities_beside_boxes_are_judged_apart(self):
        def build(net):
            x = net.input(1, 20, 8)
            parts = dense(net, x, 8, 36, gain=300), net.op("Sigmoid", dense(net, x, 8, 4))
            return net.op("Transpose", net.op("Concat", *parts, axis=2), perm=[0, 2, 1])

        self.fails(build, lambda net, y: net.op("Round", y), "values", "in its probabilities")

    def test_labels_are_judged_by_agreement(self):
        def build(net):
            index = net.op("ArgMax", dense(net, net.input(1, 8), 8, 5), axis=1)
            return net.op("Add", index, np.int64(1000))

        self.fails(
            build, lambda net, y: net.op("Min", y, np.int64(1003)), "labels", "changes among"
        )

    def test_embeddings_are_told_from_the_graph(self):
        def build(net):
            gains = np.ones(48, np.float32)
            return net.op("LayerNormalization", trunk(net, net.input(1, 8), 8), gains, 30 * gains)

        self.fails(build, lambda net, y: net.op("Round", y), "embeddings", "about its spread")

    def test_evidence_that_shows_nothing_cannot_pass(self):
        x = self.net.input(1, 8)
        self.prepare(dense(self.net, x, 8, 4), draw=lambda count: [np.ones((count, 1, 8))])
        for flags in ([], ["--min-sqnr", "5"]):
            self.assertIn("show nothing", self.quantize(*flags, status=1)["failures"][0])
        self.judge(
            lambda net: net.op("Log", net.input(1, 8)), lambda net, y: y, "--max-error", "1e39"
        )
        self.assertIn("holds a NaN", self.result["failures"][0])

    def test_few_samples_near_the_limit_are_not_sure(self):
        self.prepare(dense(self.net, trunk(self.net, self.net.input(1, 8), 8), 48, 1))
        result = self.quantize("--recipe", "int8")
        self.assertTrue(result["sure"])
        limit = f"min_task_sqnr={result['outputs'][0]['task_sqnr_db'] - 0.1}"
        self.assertFalse(self.quantize("--recipe", "int8", "--set", limit)["sure"])

    def test_a_kind_can_be_named_and_must_exist(self):
        self.prepare(name := dense(self.net, self.net.input(1, 8), 8, 4))
        result = self.quantize("--output-kind", f"{name}=embeddings")
        self.assertEqual(result["outputs"][0]["kind"], "embeddings")
        verify = ["verify", "model.onnx", "out.octavo", "--data", "fresh.npz", "--output-kind"]
        self.refused("'boxes' is no kind of output", *verify, f"{name}=boxes")
        self.refused("the model has no output 'y'", *verify, "y=values")


if __name__ == "__main__":
    unittest.main()
