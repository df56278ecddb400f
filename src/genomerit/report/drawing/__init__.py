"""A figure is described once, as a `Plot`, and drawn as SVG, as PNG, or with matplotlib, which is slow to load."""
