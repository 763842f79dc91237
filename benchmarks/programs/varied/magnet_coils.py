"""Biot-Savart field of a misaligned coil stack, with its mutual inductances and uniformity."""


def run(np, coils=8, segments=180, side=17):
    rng = np.random.default_rng(32)
    angle = np.linspace(0, 2 * np.pi, segments + 1)
    middles, pieces = [], []
    for height in np.linspace(-0.35, 0.35, coils):
        radius = 0.3 - 0.4 * height**2
        loop = np.column_stack(
            [
                radius * np.cos(angle),
                radius * np.sin(angle),
                height + rng.normal(0, 0.003) * np.cos(angle),
            ]
        )
        loop += rng.normal(0, 0.002, 3)
        middles.append(0.5 * (loop[1:] + loop[:-1]))
        pieces.append(np.diff(loop, axis=0))
    axis = np.linspace(-0.12, 0.12, side)
    points = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), axis=-1).reshape(-1, 3)
    fields = np.zeros((coils, len(points), 3))
    for c in range(coils):
        for first in range(0, len(points), 1000):
            r = points[first : first + 1000, None, :] - middles[c]
            distance = np.linalg.norm(r, axis=-1, keepdims=True)
            fields[c, first : first + 1000] = 1e-7 * (np.cross(pieces[c], r) / distance**3).sum(1)
    mutual = np.zeros((coils, coils))
    for a in range(coils):
        for b in range(a):
            gap = np.sqrt(((middles[a][:, None] - middles[b][None]) ** 2).sum(axis=-1))
            mutual[a, b] = mutual[b, a] = 1e-7 * np.sum(pieces[a] @ pieces[b].T / gap)
    inside = np.linalg.norm(points, axis=1) < 0.101
    A = fields[:, inside, 2].T
    normal = A.T @ A
    currents = np.linalg.solve(normal + 1e-4 * np.trace(normal) * np.eye(coils), 0.05 * A.sum(0))
    strength = np.linalg.norm(np.tensordot(currents, fields, axes=1), axis=1)
    return {
        "currents": currents,
        "strength": strength.reshape(side, side, side),
        "mutual": mutual,
        "spread": np.ptp(strength[inside]) / strength[inside].mean(),
    }
