"""The scikit-learn classes: validation, labels and fitted attributes."""
