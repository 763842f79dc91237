"""A recurrent network on one sequence: many small products, summed into gradients step by step."""


def run(np, hidden=160, inputs=40, length=30, rounds=40):
    rng = np.random.default_rng(0)
    U, W, v = (0.05 * rng.normal(size=s) for s in [(hidden, inputs), (hidden, hidden), hidden])
    xs, ys = rng.normal(size=(length, inputs)), rng.normal(size=length)
    losses = []
    for _ in range(rounds):
        states = [np.zeros(hidden)]
        for x in xs:
            states.append(np.tanh(U @ x + W @ states[-1]))
        dU, dW, dv, back, loss = (
            np.zeros_like(U),
            np.zeros_like(W),
            np.zeros_like(v),
            np.zeros(hidden),
            0,
        )
        for t in reversed(range(length)):
            error = v @ states[t + 1] - ys[t]
            loss += error**2
            dv += error * states[t + 1]
            inner = (error * v + back) * (1 - states[t + 1] ** 2)
            dU += np.outer(inner, xs[t])
            dW += np.outer(inner, states[t])
            back = W.T @ inner
        for weight, slope in [(U, dU), (W, dW), (v, dv)]:
            weight -= 0.002 * np.clip(slope, -1, 1)
        losses.append(loss)
    return np.array(losses), W
