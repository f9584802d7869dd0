"""Searching for proofs and counterexamples. A mistake here can only cost a verdict."""
