"""Radios, and measured links between them."""
