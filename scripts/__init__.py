"""What the load tests, the benchmarks and CI share."""
