"""Measurements of speed, memory and error."""
