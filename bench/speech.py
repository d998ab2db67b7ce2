"""Makes noisy speech at 16 kHz from the corpus's sentences, with eSpeak NG."""

import io
import subprocess
import wave

import numpy as np
from numpy.typing import NDArray

from bench.texts import sentences

RATE = 16000
LOWEST_HZ = 20  # A microphone passes nothing lower.
VOICES = ("en-us", "en-gb", "en-us+f3", "en-gb+f2", "en-gb-scotland+m3", "en-us+m7")


def _resample(sound: NDArray[np.float64], rate: int) -> NDArray[np.float64]:
    return np.fft.irfft(np.fft.rfft(sound), len(sound) * RATE // rate)


def _say(text: str, voice: str) -> NDArray[np.float64]:
    command = ["espeak-ng", "-v", voice, "--stdout", "--stdin"]
    spoken = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    with wave.open(io.BytesIO(spoken)) as file:
        codes = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        return _resample(codes.astype(np.float64), file.getframerate())


def noisy(part: str, seconds: int) -> NDArray[np.float32]:
    """Phrases and pauses. Each has its own voice, loudness, and colour and level of noise."""
    random = np.random.default_rng(len(part))
    pieces: list[NDArray[np.float64]] = []
    for text in sentences(part):
        if sum(map(len, pieces)) >= seconds * RATE:
            break
        phrase = _say(" ".join(text.split()[:8]), VOICES[random.integers(len(VOICES))])
        phrase *= random.uniform(0.1, 0.8) / np.abs(phrase).max()
        piece = np.concatenate([phrase, np.zeros(random.integers(RATE // 4, 2 * RATE))])
        spectrum = np.fft.rfft(random.normal(size=len(piece)))
        spectrum /= np.arange(1, len(spectrum) + 1) ** random.uniform(0, 0.7)
        spectrum[: LOWEST_HZ * len(piece) // RATE] = 0
        noise = np.fft.irfft(spectrum, len(piece))
        pieces.append(piece + noise * phrase.std() / noise.std() / 10 ** random.uniform(0.25, 1.5))
    return np.concatenate(pieces)[: seconds * RATE].astype(np.float32)
