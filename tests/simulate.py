"""Run Python against a simulated GPU driver. docs/gpu.md says what is checked.

python tests/simulate.py {cuda,rocm} SCRIPT [ARGS]
python tests/simulate.py {cuda,rocm} -m pytest --device {cuda,rocm} [ARGS]
"""

import os
import sys

from support.simulator.launch import VENDORS, SimulatorError, environment


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[1] not in VENDORS:
        sys.exit(__doc__)
    try:
        variables = environment(sys.argv[1])
    except SimulatorError as error:
        sys.exit(f"simulate.py: {error}")
    os.execve(sys.executable, [sys.executable, *sys.argv[2:]], variables)


if __name__ == "__main__":
    main()
