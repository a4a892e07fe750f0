"""Thin layers between other libraries and `fit`. Each imports its library lazily."""
