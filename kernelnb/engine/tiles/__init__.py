"""The compiled evaluator, which runs a program on a tile of pairs."""
