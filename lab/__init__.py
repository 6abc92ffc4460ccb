"""Demo, replay and benchmarks. Drives the real parts; no service imports it."""
