"""A limit that `auto` reports as met holds on other samples."""

import json
import os
import subprocess
import unittest

from command import CORPUS, CommandTest

CASES = CORPUS.parent / "hard-cases"


@unittest.skipUnless(CASES.is_dir(), "needs ../shared")
class Limits(CommandTest):
    def subjects(self):
        tasks = {"resnet8": "cifar10", "vww": "vww", "kws": "kws", "mnist_lstm": "mnist"}
        for name, task in tasks.items():
            data = [CORPUS / "data" / f"{task}.{part}.npy" for part in ("calibration", "eval")]
            yield CORPUS / "models" / f"{name}_float.tflite", *data
        for name in (
            "additive_mask_input",
            "log_mel",
            "masked_max_pool",
            "rare_event",
            "residual_outliers",
            "uneven_swish",
        ):
            yield [CASES / name / x for x in ("model.onnx", "calibration.npz", "evaluation.npz")]

    def test_within_a_decibel_in_95_percent(self):
        met, missed = 0, []
        for model, calibration, fresh in self.subjects():
            for limit in (25, 30, 34, 38, 42):
                out = self.folder / "out.octavo"
                command = [os.environ["OCTAVO"], "quantize", model, "--calibration", calibration]
                command += ["--min-sqnr", str(limit), "-o", out, "--json"]
                if json.loads(subprocess.run(command, capture_output=True).stdout)["passed"]:
                    result = self.json("verify", model, out, "--data", fresh, "--min-sqnr=-100")
                    met += 1
                    if (found := result["outputs"][0]["sqnr_db"]) < limit - 1:
                        missed.append((model, limit, found))
        print(f"{met} limits were reported as met, and {len(missed)} did not hold: {missed}")
        self.assertGreaterEqual(met, 30)
        self.assertLessEqual(len(missed), met / 20)


if __name__ == "__main__":
    unittest.main()
