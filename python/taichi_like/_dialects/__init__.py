"""What answers `import taichi`: the import hook, and Taichi's inner module paths."""
