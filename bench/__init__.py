"""Benchmarks of rap beside its peers. Run them with bench/run."""
