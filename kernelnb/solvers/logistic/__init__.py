"""Exact logistic regression, and the loss and optimiser that landmark fits share."""
