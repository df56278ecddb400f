"""Checking recorded parents against genotypes, and finding the true ones."""
