"""Tests of append, create-template and write-region."""
