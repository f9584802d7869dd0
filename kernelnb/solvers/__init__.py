"""Numerical methods: arrays and Gram operators in, arrays out."""
