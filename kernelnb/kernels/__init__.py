"""What a kernel is: the catalogue, the algebra and the data that kernels read."""
