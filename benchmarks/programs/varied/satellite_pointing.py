"""A satellite slews between targets on reaction wheels: quaternions and a saturated PD law."""


def run(np, steps=3600, dt=0.1):
    inertia = np.array([[12.0, 0.4, -0.2], [0.4, 9.0, 0.3], [-0.2, 0.3, 6.5]])
    inverse = np.linalg.inv(inertia)
    targets = np.array([[0.9, 0.3, -0.2, 0.1], [0.8, -0.1, 0.4, 0.3], [0.95, 0.1, 0.1, -0.3]])
    targets /= np.linalg.norm(targets, axis=1)[:, None]

    def multiply(p, q):
        vector = p[0] * q[1:] + q[0] * p[1:] + np.cross(p[1:], q[1:])
        return np.concatenate([[p[0] * q[0] - np.dot(p[1:], q[1:])], vector])

    def derivative(state, torque, outside):
        q, spin, wheels = state[:4], state[4:7], state[7:]
        turning = 0.5 * multiply(q, np.append(0.0, spin))
        speeding = inverse @ (torque + outside - np.cross(spin, inertia @ spin + wheels))
        return np.concatenate([turning, speeding, -torque])

    state = np.array([1.0, 0, 0, 0, 0.02, -0.01, 0.015, 0, 0, 0])
    conjugate = np.array([1, -1, -1, -1])
    pointing, momentum = np.zeros(steps), np.zeros((steps, 3))
    for i in range(steps):
        error = multiply(targets[3 * i // steps] * conjugate, state[:4])
        torque = np.clip(-inertia @ (0.06 * error[1:] + 0.3 * state[4:7]), -0.1, 0.1)
        outside = 2e-4 * np.sin(0.01 * i * dt + np.array([0.3, 1.2, 2.5]))
        middle = state + 0.5 * dt * derivative(state, torque, outside)
        state = state + dt * derivative(middle, torque, outside)
        state[:4] /= np.linalg.norm(state[:4])
        pointing[i] = np.degrees(2 * np.arctan2(np.linalg.norm(error[1:]), error[0]))
        momentum[i] = state[7:]
    return {"state": state, "pointing": pointing, "peak_momentum": np.abs(momentum).max(axis=0)}
