"""Conjugate gradients on a Poisson problem: matrix-free, then with a scipy.sparse matrix."""

import scipy.sparse as sp


def solve(np, A, b, tol=1e-8, maxiter=2000):
    x = np.zeros_like(b)
    r = b - A(x)
    p = r.copy()
    rs = np.vdot(r, r)
    bnorm = np.linalg.norm(b)
    for it in range(maxiter):
        Ap = A(p)
        alpha = rs / np.vdot(p, Ap)
        x += alpha * p
        r -= alpha * Ap
        rs_new = np.vdot(r, r)
        if np.sqrt(rs_new) < tol * bnorm:
            break
        p = r + (rs_new / rs) * p
        rs = rs_new
    return x, it


def laplace(u):
    out = 4 * u
    out[1:, :] -= u[:-1, :]
    out[:-1, :] -= u[1:, :]
    out[:, 1:] -= u[:, :-1]
    out[:, :-1] -= u[:, 1:]
    return out


def run(np, n=256):
    b = np.random.default_rng(0).normal(size=(n, n))
    x, its = solve(np, laplace, b)
    T = sp.diags([-np.ones(n - 1), 2 * np.ones(n), -np.ones(n - 1)], [-1, 0, 1])
    M = sp.kronsum(T, T).tocsr()
    x2, its2 = solve(np, lambda v: M @ v, b.ravel())
    return {"x": x, "its": its, "x2": x2, "its2": its2}
