"""Folds per-column preprocessing into the thresholds of the splits."""
