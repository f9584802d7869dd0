"""What every `rank=` shares: choosing landmarks, and reading all rows against them."""
