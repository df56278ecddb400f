"""Relationship matrices on disk: our own folders and parts, and other programs' files."""
