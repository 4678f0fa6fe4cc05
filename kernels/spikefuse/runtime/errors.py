"""One exception for each reason that a kernel cannot run."""


class KernelError(RuntimeError):
    """A kernel cannot be built, loaded or launched."""


class NoDriverError(KernelError):
    """The NVIDIA driver is absent, or too old for the CUDA runtime."""


class NoDeviceError(KernelError):
    """The driver shows no GPU, or not the one asked for."""


class UnsupportedCapabilityError(KernelError):
    """The kernels are not written for this GPU's compute capability."""


class UnsupportedDtypeError(KernelError, TypeError):
    """No kernel handles this dtype."""


class CompileError(KernelError):
    """The compiler is missing or refused the source; `log` is what it printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(f"{message}\n{log}".strip())
        self.log = log


class MissingKernelError(KernelError):
    """The module has no kernel of this name."""


class LaunchError(KernelError):
    """The driver refused to load or launch a kernel."""
