"""From breeding values to decisions: indexes, parentage and matings."""
