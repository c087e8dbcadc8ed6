"""Sources of inputs: HTTP downloads, ENCODE, published benchmarks and the simulator."""
