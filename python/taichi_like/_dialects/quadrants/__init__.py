"""What answers `import quadrants`: our names, and those that Quadrants spells otherwise."""
