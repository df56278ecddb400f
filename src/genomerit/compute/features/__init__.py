"""Feature matrices W, which are never stored as floats: their products and their Gram matrices."""
