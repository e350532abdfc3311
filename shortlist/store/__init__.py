"""What a home keeps: the live state in SQLite or Redis, the archive of events, and the versions."""
