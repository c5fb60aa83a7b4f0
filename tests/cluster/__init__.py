"""Conversions in parts, and the jobs that run them."""
