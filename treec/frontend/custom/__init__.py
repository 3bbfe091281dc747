"""Custom transformers, which users declare with `treec.register`."""
