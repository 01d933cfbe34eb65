"""Runtime support for compiled kernels: compilation, the disk cache, SIMD vectors, threads and memory."""
