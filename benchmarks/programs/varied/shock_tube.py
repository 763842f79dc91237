"""Sod's shock tube with a second-order MUSCL scheme and HLL fluxes."""


def run(np, n=1200, steps=1200):
    gamma, dx, dt = 1.4, 1.0 / n, 0.2 / steps
    x = (np.arange(n) + 0.5) * dx
    U = np.zeros((3, n))
    U[0] = np.where(x < 0.5, 1.0, 0.125)
    U[2] = np.where(x < 0.5, 1.0, 0.1) / (gamma - 1)

    def primitive(U):
        u = U[1] / U[0]
        return np.array([U[0], u, (gamma - 1) * (U[2] - 0.5 * U[1] * u)])

    def state_and_flux(W):
        rho, u, p = W
        energy = p / (gamma - 1) + 0.5 * rho * u**2
        return (
            np.array([rho, rho * u, energy]),
            np.array([rho * u, rho * u**2 + p, u * (energy + p)]),
            np.sqrt(gamma * p / rho),
        )

    def change(U):
        W = np.pad(primitive(U), ((0, 0), (2, 2)), mode="edge")
        a, b = W[:, 1:-1] - W[:, :-2], W[:, 2:] - W[:, 1:-1]
        slope = np.where(a * b > 0, np.sign(a) * np.minimum(np.abs(a), np.abs(b)), 0.0)
        left = W[:, 1:-2] + 0.5 * slope[:, :-1]
        right = W[:, 2:-1] - 0.5 * slope[:, 1:]
        Ul, Fl, cl = state_and_flux(left)
        Ur, Fr, cr = state_and_flux(right)
        low = np.minimum(np.minimum(left[1] - cl, right[1] - cr), 0)
        high = np.maximum(np.maximum(left[1] + cl, right[1] + cr), 0)
        F = (high * Fl - low * Fr + low * high * (Ur - Ul)) / (high - low)
        return (F[:, :-1] - F[:, 1:]) / dx

    gauge = np.zeros(steps)
    for step in range(steps):
        half = U + dt * change(U)
        U = 0.5 * (U + half + dt * change(half))
        gauge[step] = primitive(U[:, 3 * n // 4])[2]
    rho, u, p = primitive(U)
    return {"density": rho, "pressure": p, "gauge": gauge, "fastest": u.max()}
