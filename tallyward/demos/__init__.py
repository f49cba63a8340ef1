"""Demonstrations, built on the public API alone."""
