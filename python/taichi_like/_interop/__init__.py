"""Sharing memory with NumPy, PyTorch, CuPy, JAX and other libraries. None is imported unasked."""
