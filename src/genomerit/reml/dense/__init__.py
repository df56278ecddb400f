"""The backends that hold K as a matrix, and their shortcuts for folds and environments."""
