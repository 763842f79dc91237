"""Match gamma-ray logs between boreholes by slope-limited dynamic time warping, row by row."""


def run(np, wells=8, n=1200):
    rng = np.random.default_rng(39)
    beds = np.repeat(rng.normal(70, 25, 150), rng.integers(4, 20, 150))
    logs = []
    for _ in range(wells):
        thickness = 1 + 0.25 * np.sin(np.linspace(0, rng.uniform(4, 12), n) + rng.uniform(0, 6))
        depth = np.cumsum(thickness)
        trace = np.interp(depth / depth[-1], np.linspace(0, 1, len(beds)), beds)
        trace += rng.normal(0, 4, n)
        logs.append((trace - trace.mean()) / trace.std())

    def warp(a, b):
        cost = np.full((n, n + 2), np.inf)
        cost[0, 2] = (a[0] - b[0]) ** 2
        for i in range(1, n):
            above = cost[i - 1]
            best = np.minimum(above[1:-1], np.minimum(above[2:] + 0.05, above[:-2] + 0.07))
            cost[i, 2:] = (a[i] - b) ** 2 + best
        path = np.zeros(n, dtype=int)
        j = n - 1
        for i in range(n - 1, 0, -1):
            path[i] = j
            j += np.argmin(cost[i - 1, j : j + 3] + [0.07, 0.0, 0.05]) - 2
        return cost[-1, -1] / n, path

    distance = np.zeros((wells, wells))
    markers = []
    for a in range(wells):
        for b in range(a + 1, wells):
            distance[a, b], path = warp(logs[a], logs[b])
            markers.append(0.15 * path[100::100])
    return {"distance": distance + distance.T, "markers": np.array(markers)}
