"""One run, from its inputs to its result.

`launch` picks the leading process, on which `driver` has `start` open the run and `loop` carry it out.
"""
