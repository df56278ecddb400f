"""The saved model: its files, their checks, and upgrades from earlier formats."""
