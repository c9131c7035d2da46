"""Textures: images in the device's memory that kernels sample with filtering."""
