"""The Gray-Scott solver on 512x512."""

import gray_scott


def run(np):
    return gray_scott.run(np, 512, 400)
