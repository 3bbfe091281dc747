"""One package of readers for each source library, and the helpers that they share."""
