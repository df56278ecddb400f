"""The models and folds of `validate`."""
