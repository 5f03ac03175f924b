"""Our kernels for the host's own processor: compiling them, calling them, and choosing when a library is as fast."""
