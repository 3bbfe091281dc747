"""Run generated files against the source model, on rows chosen to expose any difference."""
