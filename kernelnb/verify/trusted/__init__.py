"""What a verdict rests on: the rules, the certificates and their checkers."""
