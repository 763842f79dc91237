"""An OFDM link with 16-QAM over a multipath channel: pilots, equalisation and bit errors."""


def run(np, carriers=512, symbols=1000, prefix=32, pilots=8):
    rng = np.random.default_rng(35)
    levels = np.array([-3, -1, 3, 1]) / np.sqrt(10)
    bits = rng.integers(0, 2, (symbols, carriers, 4), dtype=np.uint8)
    data = levels[2 * bits[..., 0] + bits[..., 1]] + 1j * levels[2 * bits[..., 2] + bits[..., 3]]
    training = np.exp(1j * np.pi * np.arange(carriers) ** 2 / carriers)
    grid = np.vstack([np.tile(training, (pilots, 1)), data])
    blocks = np.fft.ifft(grid, axis=1, norm="ortho")
    sent = np.hstack([blocks[:, -prefix:], blocks]).ravel()
    peak = 10 * np.log10((np.abs(blocks[pilots:]) ** 2).max(axis=1))
    sent = sent / (1 + (np.abs(sent) / 2.5) ** 6) ** (1 / 6)
    taps = (rng.standard_normal(12) + 1j * rng.standard_normal(12)) * np.exp(-np.arange(12) / 3)
    taps /= np.linalg.norm(taps)
    faded = np.convolve(sent, taps)[: sent.size]
    faded *= np.exp(2j * np.pi * 4e-5 * np.arange(sent.size))
    errors, vector_error, offsets = [], [], []
    for snr in (8, 12, 16, 20, 24, 28):
        noise = rng.standard_normal(sent.size) + 1j * rng.standard_normal(sent.size)
        received = (faded + noise * np.sqrt(0.5 * 10 ** (-snr / 10))).reshape(len(grid), -1)
        turn = np.angle(np.sum(received[:, -16:] * received[:, prefix - 16 : prefix].conj()))
        received *= np.exp(-1j * turn / carriers * np.arange(sent.size)).reshape(received.shape)
        spectrum = np.fft.fft(received[:, prefix:], axis=1, norm="ortho")
        response = np.fft.ifft(spectrum[:pilots].mean(axis=0) / training)
        response[prefix:] = 0
        equal = spectrum[pilots:] / np.fft.fft(response)
        equal *= np.exp(-1j * np.angle(np.sum(equal[:, ::16] * data[:, ::16].conj(), 1)))[:, None]
        edge = 2 / np.sqrt(10)
        decided = np.stack(
            [equal.real > 0, np.abs(equal.real) < edge, equal.imag > 0, np.abs(equal.imag) < edge],
            axis=-1,
        )
        errors.append(np.count_nonzero(decided != bits) / bits.size)
        vector_error.append(np.sqrt(np.mean(np.abs(equal - data) ** 2, axis=0)))
        offsets.append(turn / (2 * np.pi * carriers))
    return {
        "errors": np.array(errors),
        "vector_error": np.array(vector_error),
        "offsets": np.array(offsets),
        "peak": np.percentile(peak, [50, 90, 99]),
    }
