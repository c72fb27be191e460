"""What every sampler shares: chains, run length, workers and diagnostics."""
