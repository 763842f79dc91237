"""uint8 photographs: grey, equalise, blur, Sobel, threshold, dilate, median, overlay, shrink."""


def convolve(np, img, kernel):
    kh, kw = kernel.shape
    padded = np.pad(img, ((kh // 2, kh // 2), (kw // 2, kw // 2)), mode="reflect")
    out = np.zeros(img.shape, dtype=np.float32)
    for i in range(kh):
        for j in range(kw):
            out += kernel[i, j] * padded[i : i + img.shape[0], j : j + img.shape[1]]
    return out


def process(np, rgb):
    H, W, _ = rgb.shape
    gray = np.dot(rgb[..., :3], [0.299, 0.587, 0.114]).round().astype(np.uint8)
    hist, _ = np.histogram(gray.flatten(), 256, [0, 256])
    cdf = hist.cumsum()
    lut = ((cdf - cdf.min()) * 255 / (cdf.max() - cdf.min())).astype("uint8")
    eq = lut[gray]
    g = np.array([1, 4, 6, 4, 1], dtype=np.float32)
    blur = convolve(np, eq, np.outer(g, g) / 256)
    sx = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], dtype=np.float32)
    mag = np.hypot(convolve(np, blur, sx), convolve(np, blur, sx.T))
    edges = mag > mag.mean() + 2 * mag.std()
    thick = edges.copy()
    thick[1:] |= edges[:-1]
    thick[:-1] |= edges[1:]
    thick[:, 1:] |= edges[:, :-1]
    thick[:, :-1] |= edges[:, 1:]
    out = np.clip(255 * (rgb / 255.0) ** (1 / 2.2), 0, 255).astype(np.uint8)
    out[thick] = [255, 0, 0]
    small = out.reshape(H // 4, 4, W // 4, 4, 3).mean(axis=(1, 3)).astype(np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(small[..., 1], (3, 3))
    return small, np.median(windows, axis=(-2, -1)).astype(np.uint8), int(thick.sum())


def run(np):
    rng = np.random.default_rng(0)
    results = []
    for H, W in [(1080, 1920), (720, 1280), (1200, 1600), (1080, 1920)]:
        y, x = np.ogrid[:H, :W]
        rgb = rng.integers(0, 40, (H, W, 3), dtype=np.uint8)
        rgb[..., 0] += (x * 200 // W).astype(np.uint8)
        rgb[(x - W // 2) ** 2 + (y - H // 2) ** 2 < (H // 3) ** 2, 1] += 150
        results.append(process(np, rgb))
    return results
