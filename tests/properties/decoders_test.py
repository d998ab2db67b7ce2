"""What the manual promises of any decoder, on random ones."""

import random
import unittest

import numpy as np
import onnxruntime
from command import CommandTest
from decoders import Gpt2, Llama

SEEDS = 24
SETTINGS = (
    ["--recipe=auto"],
    ["--recipe=dynamic"],
    ["--recipe=int4"],
    ["--set=block_size=32"],
    ["--recipe=int4", "--set=block_size=64"],
    ["--recipe=int4", "--set=block_size=0"],
)


def random_decoder(choose):
    heads, depth = choose([1, 2, 3, 4, 6]), choose([4, 10, 16, 32])
    shared = {
        "words": choose([33, 64, 101]),
        "width": heads * depth,
        "layers": choose([1, 2]),
        "heads": heads,
        **{key: choose([False, True]) for key in ("tied", "mask", "positions", "past")},
    }
    if choose([False, False, True]):
        return Gpt2(**shared, key_heads=heads)
    return Llama(
        **shared,
        key_heads=choose([count for count in (1, 2, 3, heads) if heads % count == 0]),
        turned=choose([0, 2, 4]),
        interleaved=choose([False, True]),
    )


class RandomDecoders(CommandTest):
    def in_pieces(self, text, cuts, name, *flags):
        for index, piece in enumerate(np.split(text, cuts, axis=1)):
            (self.folder / name).mkdir(exist_ok=True)
            np.save(self.folder / name / f"{index}.npy", piece)
        self.octavo("run", "q.octavo", "--input", name, "--stream", "-o", f"{name}.out/", *flags)
        files = sorted((self.folder / f"{name}.out").iterdir())
        return np.concatenate([np.load(file)["output_0"][0] for file in files], axis=1)

    def check(self, seed, backends):
        generator = random.Random(seed)
        decoder, settings = random_decoder(generator.choice), SETTINGS[seed % len(SETTINGS)]
        decoder.save(self.folder / "m.onnx")
        text = decoder.tokens(1, generator.randint(6, 60), seed=seed + 1)
        session = onnxruntime.InferenceSession(self.folder / "m.onnx")
        expected = session.run(["logits"], decoder.feed(text))[0]
        np.testing.assert_allclose(
            self.run_model("m.onnx", [text[None]])[0][0], expected, atol=1e-4
        )

        np.save(self.folder / "fit.npy", decoder.tokens(24, 1, 64))
        flags = ["--calibration=fit.npy", "--context=64", "--set=max_kl_divergence=9", *settings]
        self.octavo("quantize", "m.onnx", *flags, "--threads=1", "-o", "q.octavo")
        whole = self.run_model("q.octavo", [text[None]], "--backend=reference")[0][0]
        # Far more than rounding leaves would mean a wrong rewrite.
        share = 0.5 if "--recipe=int4" in settings else 0.1
        self.assertLess(np.std(whole - expected), share * np.std(expected))
        for backend in backends:
            cuts = sorted(generator.sample(range(1, text.shape[1]), 4))
            flags = ["--backend", backend, "--threads", generator.randint(1, 3)]
            found = self.in_pieces(text, cuts, f"{seed}-{backend}", *flags)
            np.testing.assert_array_equal(found, whole, f"{decoder} on {backend}, cut at {cuts}")

    def test_they_match_the_source_and_keep_their_bits_however_cut(self):
        backends = [entry["name"] for entry in self.json("backends") if entry["available"]]
        for seed in range(SEEDS):
            with self.subTest(seed=seed):
                self.check(seed, backends)


if __name__ == "__main__":
    unittest.main()
