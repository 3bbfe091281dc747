"""One runner per target. Its `run` function executes generated files on a feature matrix."""
