"""The verdict goes by what an output is for. Each fault here looks harmless to a plain SQNR."""

import unittest

import numpy as np
from onnx_models import Net
from tasks import TaskTest, dense, trunk


class Verdict(TaskTest):
    def judge(self, build, fault, *flags, status=1, draw=None):
        """Compares build(net) with fault(net, build(net)), and gives the first output's fields."""
        self.net, other = Net(), Net()
        self.prepare(build(self.net), draw=draw)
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

    def test_channels_first_are_columns_too(self):
        def build(net):
            y = dense(net, net.input(1, 40, 8), 8, 3, gain=np.array([1000, 1, 100]))
            return net.op("Transpose", y, perm=[0, 2, 1])

        self.fails(build, lambda net, y: net.op("Round", y), "values", "in column 1")

    def test_many_columns_are_grouped_by_their_units(self):
        def build(net):
            return dense(net, net.input(1, 8), 8, 60, gain=np.repeat([1000, 1], 30))

        self.fails(build, lambda net, y: net.op("Round", y), "values", "like it")

    def test_a_ranking_is_judged_within_each_list(self):
        def build(net):
            query = dense(net, net.input(1, 1, 8), 8, 8, gain=30)
            return net.op("Flatten", dense(net, net.op("Add", net.input(1, 20, 8), query), 8, 1))

        self.fails(build, lambda net, y: net.op("Round", y), "scores", "within each list")

    def test_a_rare_top_class_counts_by_itself(self):
        def build(net):
            return net.op("Softmax", dense(net, net.input(1, 8), 8, 3, 3, np.array([9, 0, 0])))

        self.judge(build, lambda net, y: net.op("Mul", y, np.array([1, 0.2, 0.2], np.float32)))
        self.assertIn("less common top classes", " ".join(self.result["failures"]))

    def test_mostly_negative_values_in_different_units_are_no_detections(self):
        def build(net):
            gain = np.array([1000, 1, 100])
            return dense(net, net.input(1, 8), 8, 3, gain, -2 * gain)

        self.fails(build, lambda net, y: net.op("Round", y), "values", "in column 1")

    def test_one_positive_in_each_row_is_a_classifier_and_no_detector(self):
        def draw(count):
            classes = np.eye(20)[self.random.integers(20, size=(count, 1))]
            return [classes + 0.05 * self.normal(count)[0]]

        def build(net):
            scores = net.op("MatMul", net.input(1, 20), 20 * np.eye(20, dtype=np.float32))
            return net.op("Add", scores, np.full(20, -10, np.float32))

        output = self.judge(build, lambda net, y: y, status=0, draw=draw)
        self.assertEqual(output["decisions"][0]["name"], "top classes")
        self.assertNotIn("detections", [x["name"] for x in output["decisions"]])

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

    def test_a_detector_whose_classes_spread_unlike_is_judged_both_ways(self):
        def build(net):
            gain = np.array([20, 0.5, 10, 20])
            return dense(net, net.input(50, 8), 8, 4, gain, -2.5 * gain)

        self.fails(build, lambda net, y: net.op("Min", y, -0.5), "scores", "in its highest scores")
        self.judge(build, lambda net, y: net.op("Mul", net.op("Round", net.op("Mul", y, 2.0)), 0.5))
        self.assertIn("in column 1", self.result["failures"][0])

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

    def test_a_lone_sample_must_vary_and_is_never_sure(self):
        self.prepare(dense(self.net, self.net.input(1, 8), 8, 4))
        verify = ["verify", "model.onnx", "model.onnx", "--data", "one.npy"]
        np.save(self.folder / "one.npy", np.zeros((1, 8), np.float32))
        self.assertIn("shows nothing", self.json(*verify, status=1)["failures"][0])
        np.save(self.folder / "one.npy", self.net.values[0])
        self.assertFalse(self.json(*verify)["sure"])

    def test_a_verdict_on_fitted_samples_is_not_sure(self):
        self.prepare(dense(self.net, self.net.input(1, 8), 8, 4), count=12)
        self.assertFalse(self.quantize()["sure"])
        self.assertTrue(self.quantize("--data", "fresh.npz")["sure"])

    def test_easy_samples_set_aside_do_not_hide_a_miss_on_the_others(self):
        def draw(count):
            (x,) = self.normal(count)
            x[::8] *= 4  # Those that are set aside come last in each eight.
            return [x]

        self.prepare(dense(self.net, self.net.input(1, 8), 8, 1), draw=draw)
        flags = ["--recipe", "int8", "--set", "input_range=-4,4"]
        flags += ["--set", "compensated_rounding=false"]
        self.assertIn("other calibration samples", self.quantize(*flags, status=1)["failures"][0])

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
