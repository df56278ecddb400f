"""REML and BLUP without an n × n matrix. docs/large.md describes the method."""
