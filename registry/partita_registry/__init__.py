"""Discovers components through pluggy, and builds them from spec strings."""
