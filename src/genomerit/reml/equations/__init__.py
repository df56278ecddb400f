"""REML and BLUP through the sparse mixed-model equations, for pedigree and single-step models."""
