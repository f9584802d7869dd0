"""Kernel matrices as operators: computed, held in memory, cached or restricted."""
