"""Code that targets share. Source languages start with `lower_model` in lowering.py."""
