"""Guards: the checks by which a launch sees that the Python values a kernel read still hold."""
