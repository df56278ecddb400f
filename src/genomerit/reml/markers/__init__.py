"""The backend that solves for the features' effects, where those are fewer than the records."""
