"""Three-variable ODEs: solve_ivp with an event, and a hand-written RK4."""

from scipy.integrate import solve_ivp


def run(np):
    def sir(t, y, beta=0.3, gamma=0.1):
        S, I, R = y
        force = beta * (1 + 0.2 * np.cos(2 * np.pi * t / 365)) * S * I
        return np.array([-force + 0.01 * R, force - gamma * I, gamma * I - 0.01 * R])

    sol = solve_ivp(
        sir,
        (0, 3000),
        np.array([0.99, 0.01, 0.0]),
        rtol=1e-9,
        atol=1e-12,
        events=lambda t, y: y[1] - 0.05,
    )
    steps, dt = 5000, 0.1
    y = np.empty((steps + 1, 3))
    y[0] = 0.99, 0.01, 0
    for i in range(steps):
        t = i * dt
        k1 = sir(t, y[i])
        k2 = sir(t + dt / 2, y[i] + dt / 2 * k1)
        k3 = sir(t + dt / 2, y[i] + dt / 2 * k2)
        k4 = sir(t + dt, y[i] + dt * k3)
        y[i + 1] = y[i] + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return {"end": sol.y[:, -1], "events": sol.t_events[0], "y": y}
