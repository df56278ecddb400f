"""Optimum contributions, and a list of matings that follows them."""
