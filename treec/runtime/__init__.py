"""Builds the C kernel for this machine, and scores rows with it.

Nothing here imports scikit-learn, the front end or the driver. Where a new input schema needs
another IR, the runtime calls the `IrBuilder` that it was given.
"""
