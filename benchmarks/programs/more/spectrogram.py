"""Removing noise from a sound, by masking its short-time spectrum."""


def run(np, seconds=60, rate=16_000, width=512):
    t = np.arange(seconds * rate) / rate
    sound = np.sin(2 * np.pi * (200 + 20 * t) * t) + 0.5 * np.random.default_rng(0).normal(
        size=t.size
    )
    frames = np.lib.stride_tricks.sliding_window_view(sound, width)[:: width // 4] * np.hanning(
        width
    )
    spectrum = np.fft.rfft(frames)
    power = np.abs(spectrum) ** 2
    gain = np.clip(1 - 2 * np.median(power, axis=0) / (power + 1e-12), 0, 1)
    clean, out = np.fft.irfft(spectrum * gain), np.zeros_like(sound)
    for k, frame in enumerate(clean):
        out[k * width // 4 : k * width // 4 + width] += frame
    return out, 10 * np.log10(power + 1e-12).mean(0)
