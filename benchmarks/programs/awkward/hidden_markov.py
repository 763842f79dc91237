"""The Viterbi path and the forward probabilities of a hidden Markov model."""


def run(np, s=40, T=4000):
    rng = np.random.default_rng(0)
    A = np.log(rng.dirichlet(np.ones(s), s))
    B = np.log(rng.dirichlet(np.ones(20), s))
    obs = rng.integers(0, 20, T)
    V = np.zeros((T, s))
    ptr = np.zeros((T, s), int)
    al = np.zeros(s)
    for t in range(1, T):
        c = V[t - 1][:, None] + A
        ptr[t] = c.argmax(0)
        V[t] = c.max(0) + B[:, obs[t]]
        m = al.max()
        al = np.log(np.exp(al - m) @ np.exp(A)) + m + B[:, obs[t]]
    path = [int(V[-1].argmax())]
    for t in range(T - 1, 0, -1):
        path.append(ptr[t, path[-1]])
    return np.array(path), al
