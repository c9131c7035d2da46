"""DIFFERENTIAL_PROGRAMS is how many random kernels are tried, or their seeds as first:end."""

import os


def chosen_seeds(usual_count):
    return range(*map(int, os.environ.get("DIFFERENTIAL_PROGRAMS", str(usual_count)).split(":")))
