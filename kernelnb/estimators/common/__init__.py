"""What the estimators share. Nothing here is public."""
