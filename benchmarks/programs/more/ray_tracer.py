"""Shaded spheres, traced for every pixel at once."""


def run(np, n=700):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    rays = np.stack([x, y, np.ones_like(x)], -1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    nearest, image, light = (
        np.full((n, n), np.inf),
        np.zeros((n, n, 3)),
        np.array([0.6, -0.6, -0.5]),
    )
    for centre, colour in zip(rng.normal(size=(12, 3)) + np.array([0, 0, 5]), rng.random((12, 3))):
        b = rays @ centre
        square = b**2 - centre @ centre + 0.5
        t = b - np.sqrt(np.maximum(square, 0))
        hit = (square > 0) & (t < nearest)
        normal = (rays * t[..., None] - centre) / np.sqrt(0.5)
        shade = np.clip((normal * light).sum(-1), 0.1, 1)
        image = np.where(hit[..., None], shade[..., None] * colour, image)
        nearest = np.where(hit, t, nearest)
    return image ** (1 / 2.2)
