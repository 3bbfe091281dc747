"""Transformations and analyses of the IR. None of them changes a prediction."""

from treec.passes.prune import prune

__all__ = ["prune"]
