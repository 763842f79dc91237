"""Periodic shallow water, Lax-Friedrichs, with an adaptive CFL step."""


def run(np, n=256, t_end=0.3):
    g, L = 9.81, 2.0
    dx = L / n
    x = np.linspace(-1, 1, n, endpoint=False)
    X, Y = np.meshgrid(x, x, indexing="ij")
    h = 1 + 0.4 * np.exp(-(X**2 + Y**2) / 0.02)
    Q = np.array([h, np.zeros_like(h), np.zeros_like(h)])

    def fluxes(Q):
        h, hu, hv = Q
        u, v = hu / h, hv / h
        F = np.array([hu, hu * u + 0.5 * g * h**2, hu * v])
        G = np.array([hv, hv * u, hv * v + 0.5 * g * h**2])
        return F, G, np.max(np.sqrt(u**2 + v**2) + np.sqrt(g * h))

    t, mass, steps = 0.0, [], 0
    while t < t_end:
        F, G, c = fluxes(Q)
        dt = min(0.4 * dx / c, t_end - t)
        avg = 0.25 * (np.roll(Q, 1, 1) + np.roll(Q, -1, 1) + np.roll(Q, 1, 2) + np.roll(Q, -1, 2))
        Q = avg - dt / (2 * dx) * (
            np.roll(F, -1, 1) - np.roll(F, 1, 1) + np.roll(G, -1, 2) - np.roll(G, 1, 2)
        )
        t += dt
        steps += 1
        mass.append(Q[0].sum() * dx**2)
    return {"Q": Q, "mass": np.array(mass), "steps": steps}
