"""The fork server's imports and environment, which all kernels inherit. Not for the parent process."""

import gc
import os
import signal
from importlib import import_module

ENVIRONMENT = {
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    "TQDM_DISABLE": "1",
    # The studies run their own threads on every core, which idle BLAS and OpenMP threads would spin on.
    "OPENBLAS_THREAD_TIMEOUT": "4",
    "OMP_WAIT_POLICY": "passive",
}
MODULES = (
    "ipykernel.kernelapp",
    "matplotlib.backends.backend_pdf",
    "networkx",
    "numba.np.arraymath",
    "pandas.io.formats.style",
    "sociolab.datasets.ratings",
    "sociolab.display",
    "sociolab.recsys",
    "sociolab.runner.kernel",
)

signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command handles Ctrl-C, and stops the kernels.
os.environ.update(ENVIRONMENT)
gc.disable()
for name in MODULES:
    import_module(name)
gc.freeze()
gc.set_threshold(50_000)  # The default of 2,000 costs compilation and plotting a few per cent.
gc.enable()
