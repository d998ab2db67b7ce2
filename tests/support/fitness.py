"""What is asked of a model that a user brings: right in float, and quantized with no flags."""

import json

from onnx_models import octavo


def integer_share(path):
    nodes = json.loads(octavo("inspect", path, "--json"))["nodes"]
    return sum(n["macs"] for n in nodes if "int" in n["type"]) / sum(n["macs"] for n in nodes)


def assert_quantizes(test, path, calibration, evaluation, *cut, holds=True):
    """With `holds`, it must also pass on samples that `quantize` never saw."""
    quantized = test.folder / "quantized.octavo"
    octavo("quantize", path, *cut, "--calibration", calibration, "-o", quantized)
    arguments = [path, quantized, *cut, "--data", evaluation, "--json"]
    report = json.loads(octavo("verify", *arguments, statuses=(0, 1)))
    share, decibels = integer_share(quantized), [x["task_sqnr_db"] for x in report["outputs"]]
    print(f"{test.id()}: {share:.0%} in integers, task SQNR {min(decibels):.1f} dB", flush=True)
    if holds:
        test.assertTrue(report["passed"], report["outputs"])
    test.assertGreaterEqual(share, 0.75)
