"""Reads a fitted estimator into the IR. Nothing after the front end depends on its library."""
