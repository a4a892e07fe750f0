"""The paper's claims, measured: `python -m asv_benchmarks.paper` rewrites docs/paper.md."""
