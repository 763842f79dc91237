"""QR by Householder reflections, and again by Gram-Schmidt."""


def run(np, m=2000, n=150):
    A = np.random.default_rng(0).normal(size=(m, n))
    R = A.copy()
    for k in range(n):
        v = R[k:, k].copy()
        v[0] += np.sign(v[0]) * np.linalg.norm(v)
        v /= np.linalg.norm(v)
        R[k:, k:] -= 2 * np.outer(v, v @ R[k:, k:])
    Q = np.zeros_like(A)
    for k in range(n):
        q = A[:, k] - Q[:, :k] @ (Q[:, :k].T @ A[:, k])
        Q[:, k] = q / np.sqrt(q @ q)
    return np.triu(R[:n]), Q
