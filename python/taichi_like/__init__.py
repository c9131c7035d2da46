"""Data-parallel simulation kernels, compiled just in time for SIMD threads and CUDA."""
