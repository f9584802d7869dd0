"""The model files of LIBSVM."""
