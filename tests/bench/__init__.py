"""`make bench`: measures each path through the product against a bare-broker baseline. See docs/benchmark.md."""
