"""Sulphur dioxide from three chimneys: 3-D upwind transport, mixing, oxidation and deposition."""


def run(np, nx=96, ny=64, nz=20, steps=300):
    dx, dz, dt = 200.0, 40.0, 8.0
    z = (np.arange(nz) + 0.5) * dz
    speed = 4.0 * (z / 10) ** 0.18
    faces = z[:-1] + dz / 2
    mixing = (0.5 + 0.16 * faces * (1 - faces / (nz * dz)) ** 2)[:, None, None]
    stacks = [(2, 20, 8, 900.0), (4, 34, 14, 1500.0), (1, 42, 30, 400.0)]
    gas, sulphate = np.zeros((nz, ny, nx)), np.zeros((nz, ny, nx))
    deposited, exposure = np.zeros((ny, nx)), np.zeros((ny, nx))

    def transport(c, u, v):
        new = c.copy()
        out = u * dt / dx * c
        new -= out
        new[:, :, 1:] += out[:, :, :-1]
        side = np.maximum(v, 0) * c[:, :-1] + np.minimum(v, 0) * c[:, 1:]
        side -= 60.0 * np.diff(c, axis=1) / dx
        new[:, :-1] -= dt / dx * side
        new[:, 1:] += dt / dx * side
        up = -mixing * np.diff(c, axis=0) * (dt / dz**2)
        new[:-1] -= up
        new[1:] += up
        return new

    for step in range(steps):
        angle = 0.3 * np.sin(step * dt / 500) + z / 4000
        u = (speed * np.cos(angle))[:, None, None]
        v = (speed * np.sin(angle))[:, None, None]
        for k, j, i, grams in stacks:
            gas[k, j, i] += 1e6 * grams * dt / (dx * dx * dz)
        gas, sulphate = transport(gas, u, v), transport(sulphate, u, v)
        converted = 2e-5 * dt * gas
        gas -= converted
        sulphate += 1.5 * converted
        dry = 0.008 * dt * gas[0]
        gas[0] -= dry / dz
        deposited += dry
        exposure += gas[0] / steps
    return {"exposure": exposure, "deposited": deposited, "sulphate": sulphate.sum(axis=0) * dz}
