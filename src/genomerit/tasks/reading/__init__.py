"""What a verb is given, from a path or from memory."""
