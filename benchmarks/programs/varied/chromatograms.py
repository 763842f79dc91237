"""Quantify a tray of chromatograms with SciPy: baseline removal, smoothing, peaks and areas."""

from scipy import integrate, linalg, signal, stats


def run(np, samples=120, points=6000):
    rng = np.random.default_rng(36)
    t = np.linspace(0, 30, points)
    retention = np.array([3.1, 6.4, 9.0, 13.7, 17.2, 21.5, 26.3])
    widths = 0.05 + 0.003 * retention
    amounts = rng.uniform(1, 10, (samples, len(retention)))
    bands = np.zeros((3, points))
    bands[0, 2:], bands[1, 1:], bands[2] = 1, -4, 6
    bands[1, [1, -1]] = -2
    bands[2, [0, 1, -2, -1]] = [1, 5, 5, 1]

    def baseline(y):
        weight = np.ones(points)
        for _ in range(8):
            system = 1e5 * bands
            system[2] += weight
            base = linalg.solveh_banded(system, weight * y)
            weight = 0.001 + 0.5 * (1 - np.tanh((y - base - 0.3) / 0.2))
        return base

    areas, times = np.zeros_like(amounts), np.zeros_like(amounts)
    for s in range(samples):
        centres = retention * rng.normal(1, 0.002)
        shapes = stats.norm.pdf(t[:, None], centres, widths)
        y = shapes @ amounts[s] + 2 + 0.1 * t + np.sin(t / 5 + s) + rng.normal(0, 0.05, points)
        clean = signal.savgol_filter(y - baseline(y), 15, 3)
        peaks, _ = signal.find_peaks(clean, height=1.0, distance=100)
        for k, expected in enumerate(retention):
            top = peaks[np.abs(t[peaks] - expected).argmin()]
            window = slice(top - 90, top + 91)
            areas[s, k] = integrate.simpson(clean[window], x=t[window])
            times[s, k] = np.average(t[window], weights=clean[window])
    fits = [stats.linregress(amounts[:, k], areas[:, k]) for k in range(len(retention))]
    return {"areas": areas, "times": times, "slopes": np.array([f.slope for f in fits])}
