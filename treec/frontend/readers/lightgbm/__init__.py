"""Readers for LightGBM."""
