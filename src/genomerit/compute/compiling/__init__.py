"""How kernels are compiled, and the vector operations and functions that they share."""
