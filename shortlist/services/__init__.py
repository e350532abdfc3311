"""What runs: import, rebuild, server, demo and load test."""
