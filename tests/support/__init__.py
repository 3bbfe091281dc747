"""Fixtures, assertions and tools that the tests share."""
