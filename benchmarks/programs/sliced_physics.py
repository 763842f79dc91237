"""An ocean-model style step: many fields, each built by several writes to slices of zeros."""


def step(np, t, u, v, wet, dz):
    east, north, up = np.zeros_like(t), np.zeros_like(t), np.zeros_like(t)
    for flux, speed, axis in [(east, u, 0), (north, v, 1)]:
        here = (slice(1, -2), slice(2, -2)) if axis == 0 else (slice(2, -2), slice(1, -2))
        ahead = (slice(2, -1), slice(2, -2)) if axis == 0 else (slice(2, -2), slice(2, -1))
        jump = (t[ahead] - t[here]) * wet[ahead] * wet[here]
        limit = np.tanh(np.abs(jump))
        flux[here] = speed[here] * (t[ahead] + t[here]) * 0.5
        flux[here] -= np.abs(speed[here]) * jump * (1 - limit) * 0.5
    up[:, :, :-1] = 0.01 * (t[:, :, 1:] - t[:, :, :-1]) / dz[None, None, :-1]
    up[:, :, -1] = 0.0
    change = np.zeros_like(t)
    change[2:-2, 2:-2] = -(east[2:-2, 2:-2] - east[1:-3, 2:-2])
    change[2:-2, 2:-2] -= north[2:-2, 2:-2] - north[2:-2, 1:-3]
    change[:, :, 0] += up[:, :, 0] / dz[0]
    change[:, :, 1:] += (up[:, :, 1:] - up[:, :, :-1]) / dz[1:]
    t += 0.1 * change * wet


def run(np, shape=(96, 96, 30), steps=100):
    rng = np.random.default_rng(0)
    t, u, v = rng.random(shape), rng.normal(size=shape) * 0.3, rng.normal(size=shape) * 0.3
    wet, dz = (rng.random(shape) < 0.9).astype(float), 1 + rng.random(shape[2])
    for _ in range(steps):
        step(np, t, u, v, wet, dz)
    return t
