"""What answers `import quadrants`: this package's names, and those that Quadrants spells otherwise."""
