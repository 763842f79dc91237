"""Runs first in every simulated process, and hooks each module below once it is imported."""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location

HERE = os.path.dirname(os.path.abspath(__file__))
PACKAGE = "_fuse_simulator"
HOOKS = {
    "cuda.bindings.driver": "hook_cuda_driver",
    "cuda.bindings.nvrtc": "hook_nvrtc",
    "hip": "hook_hip",
    "fuse_backends.gpu.memory": "hook_pool",
    "fuse_backends.gpu.blas": "hook_blas",
}


def hooks():
    # Loaded by path, so that the names of the tests' modules stay free for the script.
    if PACKAGE not in sys.modules:
        spec = spec_from_file_location(PACKAGE, os.path.join(HERE, os.pardir, "__init__.py"))
        sys.modules[PACKAGE] = module_from_spec(spec)
    return import_module(f"{PACKAGE}.hooks")


class HookFinder:
    def find_spec(self, name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name in HOOKS else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_hook(module):
                execute(module)
                getattr(hooks(), HOOKS[name])(module)

            spec.loader.exec_module = execute_and_hook
        return spec


sys.meta_path.insert(0, HookFinder())

if "FUSE_SIM_ROCM_DRIVER" in os.environ:  # a machine with AMD's driver has this device file
    exists = os.path.exists
    os.path.exists = lambda path: path == "/dev/kfd" or exists(path)

# This file hides any other sitecustomize, so it runs that one too.
hidden = PathFinder.find_spec(__name__, [p for p in sys.path if os.path.abspath(p) != HERE])
if hidden:
    hidden.loader.exec_module(module_from_spec(hidden))
