"""Training stores, and recipes with several outputs."""
