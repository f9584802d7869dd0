"""Statistics of strings and sets."""
