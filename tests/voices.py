"""Synthesised voices, two tiny ONNX models that part them, and a stand-in for Whisper."""

import numpy as np
import onnx
import scipy.signal

RATE = 16_000
VOICES = {"doctor": (110, 500), "patient": (220, 1_800), "relative": (160, 3_600)}  # The pitch and the resonance.


def voice(name, seconds, random):
    """Syllables of a buzz through one resonance."""
    pitch, resonance = VOICES[name]
    time = np.arange(int(seconds * RATE)) / RATE
    buzz = scipy.signal.sawtooth(2 * np.pi * np.cumsum(pitch * (1 + 0.02 * np.sin(random.uniform(5, 9) * time))) / RATE)
    sound = scipy.signal.sosfilt(
        scipy.signal.butter(3, [0.7 * resonance, 1.3 * resonance], "band", fs=RATE, output="sos"), buzz
    )
    return 0.1 * sound / sound.std() * (1.15 - np.cos(2 * np.pi * 4 * time)) / 2


def dialogue(names, turns=8, seed=0, latency=0.6):
    """Returns the samples, and each turn's start, end and speaker. The patient waits for `latency`."""
    random, parts, truth = np.random.default_rng(seed), [], []
    for name in np.resize(names, turns):
        parts.append(np.zeros(int(RATE * (latency if name == "patient" else 0.6))))
        start, seconds = sum(map(len, parts)) / RATE, random.integers(5, 9) / 4
        parts.append(voice(name, seconds, random))
        truth.append((start, start + seconds, str(name)))
    samples = np.concatenate([*parts, np.zeros(RATE // 2)])
    return samples + random.normal(scale=1e-3, size=len(samples)), truth


def heard(self, samples, language=""):
    """The doctor asks, and anybody else answers with a word that depends on the turn's length."""
    is_doctor = np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples) < 1_000
    return "How do you sleep?" if is_doctor else f"I sleep badly {'and wake early ' * (len(samples) // 4_000 - 4)}now."


def tiny_models(folder):
    """Writes a segmenter that hears one speaker in all that is loud, and an embedder of each band's variation."""
    nodes = {
        "segmenter": """(float[1, 1, N] x) => (float[1, F, 7] y)
            <float[7, 1, 1] gain = {0, 1, 0, 0, 0, 0, 0}, float[7] bias = {0.00002, 0, 0, 0, 0, 0, 0}> {
                square = Mul(x, x)
                power = AveragePool<kernel_shape = [991], strides = [270]>(square)
                scores = Conv(power, gain, bias)
                y = Transpose<perm = [0, 2, 1]>(scores)
            }""",
        "embedder": """(float[1, F, 80] x) => (float[1, 80] y) {
                size = Abs(x)
                y = ReduceMean<axes = [1], keepdims = 0>(size)
            }""",
    }
    for name, graph in nodes.items():
        onnx.save(
            onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {name} {graph}'), folder / f"{name}.onnx"
        )
    return {f"diarize.{name}": str(folder / f"{name}.onnx") for name in nodes}
