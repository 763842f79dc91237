"""Flow past a cylinder, on a D2Q9 lattice."""


def run(np, nx=300, ny=100, steps=150):
    cx, cy = [0, 0, 1, 1, 1, 0, -1, -1, -1], [0, 1, 1, 0, -1, -1, -1, 0, 1]
    w = [4 / 9] + [1 / 9, 1 / 36] * 4
    X, Y = np.meshgrid(np.arange(nx), np.arange(ny))
    wall = (X - nx / 4) ** 2 + (Y - ny / 2) ** 2 < (ny / 6) ** 2
    F = 1 + 0.01 * np.random.default_rng(0).normal(size=(ny, nx, 9))
    F[:, :, 3] += 2
    for _ in range(steps):
        for i in range(9):
            F[:, :, i] = np.roll(F[:, :, i], (cy[i], cx[i]), (0, 1))
        bounced = F[wall, :][:, [0, 5, 6, 7, 8, 1, 2, 3, 4]]
        rho = F.sum(2)
        ux, uy = np.sum(F * np.array(cx), 2) / rho, np.sum(F * np.array(cy), 2) / rho
        Feq = np.zeros(F.shape)
        for i in range(9):
            dot = cx[i] * ux + cy[i] * uy
            Feq[:, :, i] = rho * w[i] * (1 + 3 * dot + 4.5 * dot**2 - 1.5 * (ux**2 + uy**2))
        F += -(F - Feq) / 0.8
        F[wall, :] = bounced
    return F
