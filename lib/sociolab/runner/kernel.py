"""Jupyter kernels that are forked from one server process, so that a run imports its libraries once."""

import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.context import ForkServerProcess
from multiprocessing.process import BaseProcess
from typing import Any, cast

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner
lazy from ipykernel.kernelapp import IPKernelApp

lazy from sociolab.runner.preload import ENVIRONMENT


def start_fork_server() -> None:
    """Start the server unless it is running. It imports the libraries in the background."""
    forkserver.set_forkserver_preload(["sociolab.runner.preload"])
    forkserver.ensure_running()


def stop_kernels() -> None:
    """Terminate the kernels of all running notebooks, and their worker processes."""
    for process in multiprocessing.active_children():
        if isinstance(process, KernelProcess):
            process.send_signal(signal.SIGTERM)


class KernelProcess(ForkServerProcess):
    """A kernel in its own process group, with the part of ``Popen``'s interface that a provisioner uses."""

    stdin = stdout = stderr = None

    def __init__(self, arguments: list[str]) -> None:
        super().__init__()
        self.arguments = arguments
        self.environment = dict(os.environ)

    def run(self) -> None:
        os.setsid()
        os.environ.clear()
        os.environ.update(self.environment | ENVIRONMENT)
        # What the cells print reaches the notebook; these streams only repeat it.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        IPKernelApp.launch_instance(self.arguments)

    def poll(self) -> int | None:
        return self.exitcode

    def wait(self) -> None:
        self.join()

    def send_signal(self, number: int) -> None:
        """Signal the kernel and its worker processes."""
        with suppress(ProcessLookupError):  # The kernel has exited, or has no process group yet.
            os.killpg(cast(int, self.pid), number)


def _exit_with_parent() -> None:
    cast(BaseProcess, multiprocessing.parent_process()).join()
    os.killpg(0, signal.SIGKILL)


class ForkingProvisioner(LocalProvisioner):
    """Starts a `KernelProcess` instead of the command of a kernel spec."""

    process: Any

    async def launch_kernel(self, cmd: list[str], **kwargs: Any) -> Any:
        start_fork_server()
        self.process = KernelProcess(cmd[cmd.index("-f") :])
        self.process.start()
        return self.connection_info


class ForkingKernelManager(AsyncKernelManager):
    """Ignores installed kernel specs, so that the kernel runs in this interpreter's environment."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
        self.provisioner = ForkingProvisioner(kernel_spec=self.kernel_spec, parent=self)
