"""Guards: the checks that decide whether a compiled kernel is still valid for a launch.

A kernel is specialised for the Python globals and attributes that it reads. The translator records
each read, and every launch repeats them and compares the results.
"""
