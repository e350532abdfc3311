"""Live state, the event archive and versions."""
