"""Shortlist: a self-hosted, two-stage recommendation service."""

__version__ = "0.1.0"
