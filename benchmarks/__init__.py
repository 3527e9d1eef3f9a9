"""logitkit against its fastest peers: `python -m benchmarks --help`."""
