"""A Kalman filter of four states."""


def run(np, steps=8000):
    rng = np.random.default_rng(0)
    F, H = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)
    Q, R, x, P = 0.01 * np.eye(4), np.eye(2), np.zeros(4), np.eye(4)
    track = []
    for z in np.cumsum(rng.normal(size=(steps, 2)), axis=0):
        x, P = F @ x, F @ P @ F.T + Q
        gain = P @ H.T @ np.linalg.inv(H @ P @ H.T + R)
        x, P = x + gain @ (z - H @ x), (np.eye(4) - gain @ H) @ P
        track.append(x)
    return np.array(track)
