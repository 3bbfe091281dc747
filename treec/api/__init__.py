"""The public functions, one per module, so that each imports only what it needs.

They join the driver, which reads a model, to the targets, the runtime and verification.
"""
