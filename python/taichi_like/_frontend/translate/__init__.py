"""The translator: a partial evaluator that walks a function's syntax tree and builds IR.

Expressions of Python values are evaluated at once. Those that involve a run-time value (an `Expr`)
emit instructions. `functions.py` is the entry point.
"""
