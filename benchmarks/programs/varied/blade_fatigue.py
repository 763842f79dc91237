"""Fatigue of a wind-turbine blade root: rainflow counting of load records and Miner's rule."""


def run(np, samples=60000):
    rng = np.random.default_rng(38)
    t = np.arange(samples) / 50
    winds = np.arange(5.0, 25.0, 3.0)
    damage, spectra = np.zeros(len(winds)), []
    for w, wind in enumerate(winds):
        kicks = rng.normal(0, 0.12 * wind, samples)
        gust = np.zeros(samples)
        for i in range(1, samples):
            gust[i] = 0.98 * gust[i - 1] + kicks[i]
        stress = 40 + 2 * wind + gust + 18 * np.sin(2 * np.pi * 0.23 * t)
        rise = np.diff(stress)
        turns = stress[1:-1][rise[:-1] * rise[1:] < 0]
        stack = np.empty(len(turns))
        ranges, means = [], []
        top = 0
        for value in turns:
            stack[top] = value
            top += 1
            while top >= 4:
                a, b, c, d = stack[top - 4 : top]
                if min(b, c) < min(a, d) or max(b, c) > max(a, d):
                    break
                ranges.append(abs(b - c))
                means.append(0.5 * (b + c))
                stack[top - 3] = d
                top -= 2
        corrected = np.array(ranges) / (1 - np.array(means) / 400)
        leftover = np.abs(np.diff(stack[:top]))
        damage[w] = np.sum((corrected / 600) ** 9) + 0.5 * np.sum((leftover / 600) ** 9)
        spectra.append(np.histogram(corrected, bins=32, range=(0, 160))[0])
    share = winds * np.exp(-np.pi / 4 * (winds / 9) ** 2)
    yearly = share @ damage / share.sum() * 365 * 86400 / t[-1]
    return {"log_damage": np.log10(damage), "spectra": np.array(spectra), "years": 1 / yearly}
