"""Timings beside the peers, and the long checks of accuracy. See docs/performance.md."""
