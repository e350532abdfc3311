"""One request: sources, filters, features, rank, select."""
