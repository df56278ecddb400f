"""From a model's options and inputs to its problems, and from their estimates to its tables."""
