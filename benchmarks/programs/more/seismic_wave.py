"""An acoustic wave in layered rock, with a source and a line of receivers."""


def run(np, n=500, steps=300):
    speed = np.full((n, n), 0.3)
    speed[n // 2 :] = 0.45
    old, now, record = np.zeros((n, n)), np.zeros((n, n)), np.zeros((steps, n))
    for t in range(steps):
        lap = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * now[1:-1, 1:-1]
        old[1:-1, 1:-1] = 2 * now[1:-1, 1:-1] - old[1:-1, 1:-1] + speed[1:-1, 1:-1] ** 2 * lap
        old[20, n // 2] += np.exp(-(((t - 30) / 8) ** 2))
        old, now = now, old
        record[t] = now[5]
    return record
