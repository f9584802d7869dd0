"""What the SVM estimators share. Nothing here is public."""
