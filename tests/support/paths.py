"""Directories of the checkout."""

from pathlib import Path

SUPPORT_DIRECTORY = Path(__file__).parent
ROOT = SUPPORT_DIRECTORY.parents[1]
