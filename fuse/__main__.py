"""The command line: `python -m fuse {run,info,demo,cache}`."""

import argparse
import os
import platform
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from textwrap import fill
from typing import Any

import numpy as np

from fuse.base.backend import MODULES, load_backend
from fuse.base.errors import CompileError, DeviceError
from fuse.base.placement import get_device
from fuse.base.settings import current
from fuse.base.version import VERSION
from fuse.tools import runner
from fuse.tools.tables import amount, plural


def _line(label: str, text: str) -> None:
    for paragraph in text.splitlines():
        print(
            fill(
                paragraph,
                100,
                initial_indent=f"  {label:10}",
                subsequent_indent=" " * 12,
                break_long_words=False,
                break_on_hyphens=False,
            )
        )
        label = ""


def _describe_backend(kind: str) -> None:
    backend = load_backend(kind)
    print(f"\n{kind}")
    try:
        for index in range(backend.device_count()):
            device = get_device(f"{kind}:{index}")
            _line("device", f"{device.name}: {device.description}")
    except DeviceError as error:
        _line("device", f"missing: {error}")
    try:
        _line("compiler", backend.compiler_version())
    except CompileError as error:
        _line("compiler", f"missing: {error}")


def _cache() -> Any:
    return import_module("fuse_backends.common.cache")


def _describe_cache() -> None:
    entries, nbytes = _cache().cache_info()
    print("cache")
    _line("folder", str(_cache().cache_dir()))
    _line("contents", f"{plural(entries, 'file')}, {amount(nbytes)}")


def info() -> None:
    print(f"fuse {VERSION}, Python {platform.python_version()}, NumPy {np.__version__}")
    try:
        print(f"default device: {current().target().name}")
    except (DeviceError, ValueError) as error:
        print(f"default device: FUSE_DEVICE is not usable: {error}")
    for kind in sorted(MODULES):
        _describe_backend(kind)
    print()
    _describe_cache()


def clear_cache() -> None:
    entries, nbytes = _cache().cache_info()
    _cache().clear_cache()
    print(f"Removed {plural(entries, 'file')} ({amount(nbytes)}) from {_cache().cache_dir()}")


def run(args: argparse.Namespace) -> int:
    """Each tool is imported only if it is asked for, so that a script starts sooner."""
    program = args.program[args.program[:1] == ["--"] :]
    if not program:
        args.parser.error("give a script, or -m and a module")
    if not (args.module or os.path.exists(program[0])):
        args.parser.exit(2, f"can't open file {program[0]!r}: there is no such file\n")
    trace = args.trace and os.path.abspath(args.trace)  # the program may change folder
    if trace and (os.path.isdir(trace) or not os.access(os.path.dirname(trace), os.W_OK)):
        args.parser.error(f"cannot write a trace to {args.trace!r}")
    if args.compare:
        options = ["--profile"] * args.profile + ["--trace", trace] * bool(trace)
        race = import_module("fuse.tools.side_by_side").race
        return int(race(["-m"] * args.module + program, options))

    start = partial(runner.run, program[0], program[1:], args.module)
    if not (args.profile or trace):
        start()
        return 0
    process, result = os.getpid(), None
    try:
        with import_module("fuse.tools.profiling").profile() as result:
            start()
    finally:
        if result and os.getpid() == process:  # and not a child that the program forked
            if trace:
                result.save_trace(trace)
            if args.profile:
                sys.stdout.flush()
                print(f"\n{result}", file=sys.stderr)
    return 0


def _size(text: str) -> int:
    try:
        value = float(text.replace(",", ""))
    except ValueError:
        value = 0.0
    if value < 1 or not value.is_integer():
        raise argparse.ArgumentTypeError(
            f"give a whole number such as 1000000 or 1e6, not {text!r}"
        )
    return int(value)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m fuse", description="Lazy arrays that run each chain as one generated kernel."
    )
    commands = parser.add_subparsers(dest="command", title="commands")
    start = commands.add_parser(
        "run",
        help="run a script or module, with its own `import numpy` giving fuse.numpy",
        usage="python -m fuse run [--profile] [--trace FILE] [--compare] (SCRIPT | -m MODULE) ...",
        allow_abbrev=False,
    )
    start.add_argument("--profile", action="store_true", help="show where its time goes")
    start.add_argument("--trace", metavar="FILE", help="write a timeline that Perfetto opens")
    start.add_argument("--compare", action="store_true", help="run it with NumPy too, and compare")
    start.add_argument("-m", dest="module", action="store_true", help="it is a module's name")
    start.add_argument("program", nargs=argparse.REMAINDER, help="the script and its arguments")
    start.set_defaults(parser=start)
    commands.add_parser("info", help="list devices, compilers, the cache and what is missing")
    show = commands.add_parser("demo", help="price options in one kernel, and time it")
    show.add_argument("--size", type=_size, default=10**7, help="how many options (default: 1e7)")
    show.add_argument(
        "--device", help="cpu, cuda, cuda:1, rocm... (default: a GPU if there is one)"
    )
    cache = commands.add_parser("cache", help="show or empty the cache of compiled kernels")
    cache.add_argument("action", choices=["info", "clear"], nargs="?", default="info")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.command == "run":  # whose errors are the program's own
        return run(args)
    try:
        if args.command == "demo":
            return 0 if import_module("fuse.tools.demo").run(args.size, args.device) else 1
        if args.command == "cache":
            (clear_cache if args.action == "clear" else _describe_cache)()
        else:
            (info if args.command == "info" else parser.print_help)()
    except BrokenPipeError:  # a pager or `head` has seen enough
        sys.stdout = None
    except MemoryError as error:
        print(f"error: {error}. Try a smaller --size.", file=sys.stderr)
        return 1
    except (CompileError, DeviceError, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
