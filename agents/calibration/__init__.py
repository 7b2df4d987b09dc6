"""Thresholds that keep a test's error bounds, and the mathematics of its errors."""
