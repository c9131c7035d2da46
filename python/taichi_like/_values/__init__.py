"""Scalar types, vectors, matrices and structs, and the operations on them."""
