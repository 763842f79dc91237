"""SciPy driving array functions: curve_fit, minimize, and solve_ivp small and large."""

from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit, minimize


def run(np):
    rng = np.random.default_rng(0)

    def model(x, a, mu, s, b, tau):
        return a * np.exp(-0.5 * ((x - mu) / s) ** 2) + b * np.exp(-x / tau)

    x = np.linspace(0, 10, 200_000)
    y = model(x, 3, 5, 0.5, 2, 3) + 0.1 * rng.normal(size=x.size)
    popt, pcov = curve_fit(model, x, y, p0=[2, 4.5, 1, 1, 2])

    X = rng.normal(size=(50_000, 20))
    labels = (rng.random(50_000) < 1 / (1 + np.exp(-X @ np.linspace(-1, 1, 20)))).astype(float)

    def nll(w):
        z = X @ w
        return np.sum(np.logaddexp(0, z) - labels * z), X.T @ (1 / (1 + np.exp(-z)) - labels)

    fit = minimize(nll, np.zeros(20), jac=True, method="L-BFGS-B")

    n = 200

    def allen_cahn(t, u):
        u = u.reshape(n, n)
        lap = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u
        return (lap + u - u**3).ravel()

    sol = solve_ivp(allen_cahn, (0, 20), 0.1 * rng.normal(size=n * n), t_eval=np.linspace(0, 20, 3))
    return {"popt": popt, "perr": np.sqrt(np.diag(pcov)), "w": fit.x, "u": sol.y[:, -1]}
