"""Read input data, match its columns to a model, and encode it as a feature matrix."""
