"""Readers for CatBoost's four estimator classes, and for its cbm and JSON files."""
