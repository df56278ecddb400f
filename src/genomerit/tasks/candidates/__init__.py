"""How `predict` completes and scores new individuals."""
