"""The translator: a partial evaluator that runs a function's syntax tree over live objects."""
