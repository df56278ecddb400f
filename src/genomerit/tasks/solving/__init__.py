"""Which estimator, solver and device take a problem, and the checkpoints of long runs."""
