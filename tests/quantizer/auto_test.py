"""With no flags but the samples, a model is fit for its task on fresh ones."""

import json
import os
import re
import subprocess
import sys
import unittest

import numpy as np
from command import EXAMPLE, MODEL, ROOT
from onnx_models import Net
from tasks import TaskTest, dense, spread_db, trunk

HARD_CASES = ROOT.parent / "shared" / "hard-cases"
UNITS = np.array([1e4, 1e-3, 1, 50, 1, 1], np.float32)


class Tasks(TaskTest):
    def succeeds(self, int8_status=1):
        self.quantize("--recipe", "int8", "--data", "fresh.npz", status=int8_status)
        self.assertNotIn("float32", self.types())
        self.assertGreaterEqual(self.quantize()["integer_share"], 0.75)
        return self.fresh()

    def test_raw_columns_straight_into_a_layer(self):
        weights = self.net.normal(6, 48) / UNITS[:, None]
        x = self.net.op(
            "Add", self.net.op("MatMul", self.net.input(1, 6), weights), -5 * UNITS @ weights
        )
        y = dense(self.net, trunk(self.net, x, 48), 48, 1)
        self.prepare(y, draw=lambda count: [(5 + self.normal(count)[0]) * UNITS])
        self.assertGreater(spread_db(*self.succeeds()), 20)
        self.assertEqual(self.quantize()["widened"], [])

    def test_raw_columns_through_a_transpose_into_an_lstm(self):
        net = self.net
        x = net.op("Transpose", net.input(1, 12, 6), perm=[1, 0, 2])
        weights = 0.4 * net.normal(1, 128, 6) / UNITS, 0.1 * net.normal(1, 128, 32)
        _, hidden = net.op("LSTM", x, *weights, hidden_size=32, outputs=2)
        self.prepare(dense(net, hidden, 32, 1), draw=lambda count: [self.normal(count)[0] * UNITS])
        self.assertGreater(spread_db(*self.succeeds()), 20)
        self.assertIn("column_scales = true", self.quantize()["recipe"])

    def test_a_single_step_cell_is_expanded_to_widen_its_parts(self):
        net = self.net
        x, hidden, cell = net.input(1, 1, 32), net.input(1, 1, 32), net.input(1, 1, 32)
        weights = 0.1 * net.normal(1, 128, 32), 0.1 * net.normal(1, 128, 32)
        *_, cell = net.op("LSTM", x, *weights, "", "", hidden, cell, hidden_size=32, outputs=3)
        self.prepare(cell)
        result = self.quantize("--min-sqnr", "44")
        self.assertIn("fuse_recurrent = false", result["recipe"])
        self.assertGreaterEqual(result["integer_share"], 0.75)

    def test_boxes_in_pixels_beside_probabilities(self):
        net = self.net
        x = trunk(net, net.input(1, 30, 8), 8)
        parts = dense(net, x, 48, 4, 200, 320), net.op("Sigmoid", dense(net, x, 48, 40, 3, -3))
        self.prepare(net.op("Concat", *parts, axis=2))
        expected, found = self.succeeds()
        self.assertGreater(spread_db(expected[..., 4:], found[..., 4:]), 20)

    def test_rare_second_class_of_a_softmax(self):
        logits = dense(
            self.net, trunk(self.net, self.net.input(1, 8), 8), 48, 2, 1.5, np.array([7, 0])
        )
        self.prepare(self.net.op("Softmax", logits))
        expected, found = self.succeeds()
        self.assertLess(np.abs(np.log(found[..., 1] / expected[..., 1])).mean(), 0.1)

    def test_logits_masked_by_infinity(self):
        net = self.net
        x = net.input(1, 8)
        self.prepare(
            net.op("Where", net.op("Less", x, -0.5), -np.inf, dense(net, trunk(net, x, 8), 48, 8))
        )
        expected, found = self.succeeds()
        np.testing.assert_array_equal(np.isinf(found), np.isinf(expected))
        self.assertGreater(np.mean(expected.argmax(-1) == found.argmax(-1)), 0.95)

    def spectrum(self):
        """Squares in the middle of a model, whose logarithm needs more than 8 bits."""
        net = self.net
        x = dense(net, net.input(1, 16), 16, 16)
        power = net.op("Add", net.op("Mul", x, x), 1e-3)
        y = dense(net, trunk(net, net.op("Log", power), 16, 96), 96, 4)
        loudness = lambda count: 10 ** self.random.uniform(-1, 0.5, (count, 1, 1))  # noqa: E731
        self.prepare(y, draw=lambda count: [self.normal(count)[0] * loudness(count)])

    def test_quiet_and_loud_samples_through_a_logarithm(self):
        self.spectrum()
        self.assertGreater(spread_db(*self.succeeds()), 20)

    def test_the_recorded_recipe_makes_the_same_model(self):
        self.spectrum()
        made = self.quantize()
        self.assertNotEqual(made["widened"], [])
        self.assertGreater(made["relative_cost"], 1)
        self.write("found.toml", made["recipe"])
        self.quantize("--recipe", "found.toml", out="again.octavo")
        self.assertEqual(*((self.folder / x).read_bytes() for x in ("out.octavo", "again.octavo")))

    def test_a_model_that_needs_no_widening_is_fitted_to_all_samples(self):
        self.prepare(dense(self.net, trunk(self.net, self.net.input(1, 8), 8), 48, 4))
        self.quantize()
        self.quantize("--recipe", "int8", "--set", "float_ends=true", out="all.octavo")
        np.testing.assert_array_equal(self.fresh()[1], self.fresh("all.octavo")[1])

    def test_every_back_end_gives_the_same_bits(self):
        self.spectrum()
        self.quantize()
        self.assertIn("float32", self.types())
        names = [backend["name"] for backend in self.json("backends") if backend["available"]]
        results = [self.run_model("out.octavo", "fresh.npz", "--backend", x)[0] for x in names]
        for name, result in zip(names, results, strict=True):
            np.testing.assert_array_equal(result, results[0], name)

    def test_set_is_never_overridden(self):
        self.spectrum()
        self.assertEqual(self.quantize("--set", "activations=int8", status=1)["widened"], [])
        self.assertEqual(self.types(), {"int8"})
        self.assertNotIn("weight_bits = 32", self.quantize("--set", "weight_bits=8")["recipe"])

    def test_integer_io_stays_in_integers_or_names_the_flag(self):
        self.spectrum()
        command = ["quantize", "model.onnx", "--calibration", "calibration.npz", "-o", "io.octavo"]
        command += ["--io", "int16", "--min-sqnr", "32"]
        self.assertIn("--allow-float", self.octavo(*command, status=1).stderr)
        self.assertNotIn("float32", self.types("io.octavo"))
        self.octavo(*command, "--allow-float")
        command = ["finetune", "model.onnx", "--data", *command[3:], "--recipe", "auto"]
        self.octavo(*command, "--epochs", "1", "--allow-float")

    def test_row_scales_still_equalize_before_a_depthwise_convolution(self):
        net, sizes = self.net, np.float32([30, 1, 1, 1] * 4).reshape(16, 1, 1)
        x = net.op("Conv", net.input(1, 3, 8, 8), net.normal(16, 3, 3, 3) * sizes[..., None])
        weights = net.normal(16, 1, 3, 3) / sizes[..., None]
        self.prepare(net.op("Conv", net.op("Relu", x), weights, group=16), count=32)
        found = []
        for equalize in "false", "true":
            keys = ["--set=row_scales=true", f"--set=equalize={equalize}"]
            self.quantize("--recipe=int8", *keys, "--min-sqnr=0")
            found.append(spread_db(*self.fresh()))
        self.assertGreater(found[1], found[0] + 8)

    def test_a_range_ends_where_a_gate_has_shut(self):
        for gate in "Gelu", "HardSwish", "Swish":
            with self.subTest(gate):
                net = self.net = Net(opset=20)
                x = dense(net, net.input(1, 8), 8, 48, bias=np.tile([0, 0, -2000], 16))
                swish = gate == "Swish"
                x = net.op("Mul", x, net.op("Sigmoid", x)) if swish else net.op(gate, x)
                self.prepare(dense(net, x, 48, 4))
                self.quantize("--recipe=int8")
                self.assertGreater(spread_db(*self.fresh()), 20)

    def test_the_report_suggests_int4_only_with_accuracy_to_spare(self):
        flags = ["--calibration", EXAMPLE / "calibration.npy", "--recipe=int8", "-o", "m.octavo"]
        for scale, suggested in (1, True), (0.01, False):
            np.save(self.folder / "data.npy", np.load(EXAMPLE / "eval.npy") * np.float32(scale))
            limit = ("--min-sqnr=-100", "--data=data.npy", "--report=report.html")
            self.octavo("quantize", MODEL, *flags, *limit)
            page = (self.folder / "report.html").read_text()
            self.assertEqual("try --recipe int4" in page, suggested)

    def test_the_report_names_the_worst_sample_and_what_was_widened(self):
        self.prepare(dense(self.net, trunk(self.net, self.net.input(1, 8), 8), 48, 4))
        (samples,) = self.normal(40)
        samples[23] *= 20  # Past every calibrated range.
        np.save(self.folder / "data.npy", samples)
        flags = ("--min-sqnr=45", "--data=data.npy", "--report=report.html")
        widened = self.quantize(*flags, status=1)["widened"]
        page = (self.folder / "report.html").read_text()
        self.assertIn("misses its limits", page)

        def rows(heading):
            table = page.split(f"<h2>{heading}</h2>")[1].split("</table>")[0]
            return [re.findall("<td>(.*?)</td>", row) for row in table.split("<tr>")[2:]]

        self.assertEqual(rows("Worst samples")[0][1], "23")
        names, _, shares = zip(*rows("What was widened"), strict=True)
        self.assertCountEqual(names, [node["name"] for node in widened])
        total = sum(float(share.removeprefix("&#60;").removesuffix("%")) for share in shares)
        self.assertTrue(50 < total <= 100.1, total)

    def test_a_limit_that_needs_most_products_in_float_fails(self):
        self.prepare(dense(self.net, trunk(self.net, self.net.input(1, 8), 8), 48, 4))
        self.assertGreaterEqual(self.quantize("--min-sqnr", "90", status=1)["integer_share"], 0.5)

    def test_for_tflite_it_takes_only_forms_that_export(self):
        net = self.net
        ones = np.ones(48, np.float32)
        x = net.op("LayerNormalization", trunk(net, net.input(1, 8), 8), ones, ones)
        self.prepare(dense(net, x, 48, 1, bias=1000))
        self.quantize()
        converted = self.octavo("convert", "out.octavo", "-o", "converted.tflite")
        self.assertIn("no exact kernel", converted.stderr)
        self.quantize(out="out.tflite")
        self.assertGreater(spread_db(*self.fresh("out.tflite")), 20)

    def test_random_token_ids_are_valid_and_vary(self):
        net = self.net
        ids = net.input(1, 5)
        net.inputs[0].type.tensor_type.elem_type = 7
        net.save(
            self.folder / "model.onnx", dense(net, net.op("Gather", net.normal(9, 8), ids), 8, 4)
        )
        self.octavo("quantize", "model.onnx", "--recipe", "dynamic", "-o", "out.octavo")


@unittest.skipUnless(HARD_CASES.is_dir(), "needs ../shared")
class HardCases(TaskTest):
    def verdicts(self, folder):
        names = {case.parent.name for case in folder.glob("*/case.json")}
        command = [
            sys.executable,
            "-B",
            HARD_CASES / "check.py",
            os.environ["OCTAVO"],
            folder,
            *names,
        ]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()[:-1]
        self.assertEqual(len(lines), len(names))
        return lines

    def variant(self, *flags):
        """The cases with other flags, and without their limits on time and memory."""
        for path in HARD_CASES.glob("*/case.json"):
            case = json.loads(path.read_text())
            if flags and "command" in case:  # It is only converted.
                continue
            case = {key: x for key, x in case.items() if key not in ("seconds", "megabytes")}
            case["flags"] = case["flags"] or flags
            if (path.parent / "evaluation").is_dir():
                case["flags"] = [flag.removesuffix(".npz") for flag in case["flags"]]
            copy = self.write(f"{path.parent.name}/case.json", json.dumps(case))
            for file in set(path.parent.iterdir()) - {path}:
                copy.with_name(file.name).symlink_to(file)
        return self.verdicts(self.folder)

    def test_each_is_right(self):
        for line in self.variant():
            self.assertIn("RIGHT", line)

    def test_int8_never_passes_falsely(self):
        for line in self.variant("--recipe", "int8", "--data", "evaluation.npz"):
            # Chosen boxes are judged as values, which is stricter than that case's own metric.
            strict = "|FALSE FAILURE" if line.startswith("nms_head") else ""
            self.assertRegex(line, "RIGHT|FAILS LOUDLY" + strict)


if __name__ == "__main__":
    unittest.main()
