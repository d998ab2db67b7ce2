"""The corpus's streamed speech models, calibrated on three clips and judged on the fourth."""

import unittest

import numpy as np
from command import CORPUS, CommandTest
from numpy.lib.stride_tricks import sliding_window_view


def silero_frames(sound):
    frames = sliding_window_view(sound, 576)[::512]
    return {"input": frames, "sr": np.full(len(frames), 16000)}


def gtcrn_frames(sound):
    spectra = np.fft.rfft(sliding_window_view(sound, 512)[::256] * np.sqrt(np.hanning(513)[:512]))
    return {"mix": np.stack([spectra.real, spectra.imag], -1)}


def dtln_frames(sound):
    return {"input_0": np.abs(np.fft.rfft(sliding_window_view(sound, 512)[::128]))}


@unittest.skipUnless(CORPUS.is_dir(), "needs ../shared")
class Streams(CommandTest):
    def worst_db(self, name, frames, states, *flags, status=0):
        """Over all outputs, those that are fed back as state included."""
        clips = np.load(CORPUS / "data" / "speech.npy") / 32768  # Two words, noise and silence.
        np.savez(self.folder / "seen.npz", **frames(clips[[3, 2, 0]].ravel()))
        np.savez(self.folder / "unseen.npz", **frames(clips[1]))
        model = CORPUS / "models" / f"{name}_onnx.onnx"
        links = [f"--state-link={i}={i}" for i in range(1, 1 + states)]
        data = ["--calibration", "seen.npz", "--data", "unseen.npz", "--stream", *links]
        found = self.json("quantize", model, *data, *flags, "-o", "out.octavo", status=status)
        return min(output["sqnr_db"] for output in found["outputs"])

    def test_silero_vad(self):
        flags = ["--input-shape=input=1x576", "--min-sqnr=30"]
        self.assertGreaterEqual(self.worst_db("silero_vad", silero_frames, 1, *flags), 30)

    def test_gtcrn(self):
        self.assertGreaterEqual(self.worst_db("gtcrn", gtcrn_frames, 3, "--min-sqnr=25"), 25)

    def test_int8_is_not_passed_where_loud_speech_defeats_it(self):
        self.assertLess(self.worst_db("dtln", dtln_frames, 1, "--recipe=int8", status=1), 20)


if __name__ == "__main__":
    unittest.main()
