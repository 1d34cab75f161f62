"""What tests and benchmarks share. A test imports from here, and never from another test."""
