"""The gap-weighted subsequence kernel's algorithms, and the choice among them."""
