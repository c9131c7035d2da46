"""Sharing memory with NumPy, PyTorch, CuPy and JAX. The last three are never imported from here."""
