"""The errors that are fuse's own. Shape, dtype and value errors are NumPy's kinds."""


class DeviceError(RuntimeError):
    """A device is not usable, or a call to its driver failed."""


class CompileError(RuntimeError):
    """A kernel could not be compiled."""


class MissingCompilerError(CompileError):
    """The compiler for a target is not installed."""


class CaptureError(RuntimeError):
    """A captured function does something that cannot be replayed."""


class GradientError(TypeError):
    """A gradient would be lost, or is not known."""
