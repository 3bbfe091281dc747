"""Readers for XGBoost."""
