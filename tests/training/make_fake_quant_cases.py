"""Writes fake_quant_cases.npz with TensorFlow's operators. Needs requirements/oracle.txt.

Each array has a row for each case. `settings` is the form (0 attributes, 1 scalar tensors, 2 per
channel), the bits and whether the range is narrow. Only the last form uses more than one range.
"""

import itertools
from pathlib import Path

import numpy as np
import tensorflow as tf

CHANNELS = 4
ROWS = 5


def ranges(steps):
    """With a step of a quarter: zero is a level, just above one, just below one, and the last."""
    lows = np.float32([-0.25, -0.1, -0.15, -0.25 * steps])
    return lows, lows + np.float32(0.25 * steps)


def run(form, options, x, incoming, lows, highs):
    ops, unused = tf.raw_ops, np.zeros(CHANNELS, np.float32)
    if form == 0:
        options = {"inputs": x, "min": float(lows[0]), "max": float(highs[0]), **options}
        by_input = ops.FakeQuantWithMinMaxArgsGradient(gradients=incoming, **options)
        return ops.FakeQuantWithMinMaxArgs(**options), by_input, unused, unused
    if form == 1:
        options = {"inputs": x, "min": lows[0], "max": highs[0], **options}
        by_input, *ends = ops.FakeQuantWithMinMaxVarsGradient(gradients=incoming, **options)
        return ops.FakeQuantWithMinMaxVars(**options), by_input, *(unused + end for end in ends)
    options = {"inputs": x, "min": lows, "max": highs, **options}
    gradients = ops.FakeQuantWithMinMaxVarsPerChannelGradient(gradients=incoming, **options)
    return ops.FakeQuantWithMinMaxVarsPerChannel(**options), *gradients


def main():
    random, rows = np.random.default_rng(1), []
    for form, bits, narrow in itertools.product(range(3), (2, 4, 8, 16), (0, 1)):
        for turn in range(CHANNELS if form < 2 else 1):
            lows, highs = (np.roll(ends, turn) for ends in ranges(2**bits - 1 - narrow))
            if form < 2:
                lows, highs = np.full_like(lows, lows[0]), np.full_like(highs, highs[0])
            # Past each end, between each end and where it is nudged to, and inside.
            inside = random.uniform(lows, highs)
            x = np.float32([lows - 1, lows + 0.03, inside, highs - 0.03, highs + 1])
            incoming = np.float32(random.integers(1, 64, (ROWS, CHANNELS)))
            options = {"num_bits": bits, "narrow_range": bool(narrow)}
            results = run(form, options, x, incoming, lows, highs)
            rows.append([[form, bits, narrow], x, incoming, lows, highs, *results])
    names = ["settings", "input", "incoming", "lows", "highs"]
    names += ["output", "by_input", "by_lows", "by_highs"]
    arrays = {name: np.float32([row[i] for row in rows]) for i, name in enumerate(names)}
    np.savez_compressed(Path(__file__).with_name("fake_quant_cases.npz"), **arrays)


if __name__ == "__main__":
    main()
