"""A condensate in a trap, by split-step Fourier."""


def run(np, n=192):
    x = np.linspace(-10, 10, n)
    X, Y = np.meshgrid(x, x)
    k = 2 * np.pi * np.fft.fftfreq(n, x[1] - x[0])
    K = np.exp(-0.005j * (k[:, None] ** 2 + k**2))
    V = 0.5 * (X**2 + Y**2)
    psi = np.exp(-((X - 2) ** 2) - Y**2) + 0j
    log = []
    for _ in range(250):
        psi *= np.exp(-0.01j * (V + 5 * np.abs(psi) ** 2))
        psi = np.fft.ifft2(K * np.fft.fft2(psi))
        log.append((X * np.abs(psi) ** 2).sum())
    return psi, np.array(log)
