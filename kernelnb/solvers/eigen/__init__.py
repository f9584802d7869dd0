"""Leading eigenpairs, for principal components."""
