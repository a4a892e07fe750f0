"""The asv suite: `make bench` runs it here, and `make bench-compare` on two commits."""
