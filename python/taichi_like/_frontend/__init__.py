"""Kernels and funcs: their decorators and parameters, and their translation to IR."""
