"""What answers `import taichi` and `import quadrants`: the import hook, and their inner paths."""
