"""For tools that still call setup.py. The configuration is in pyproject.toml."""

from setuptools import setup

setup()
