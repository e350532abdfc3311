"""Shortlist: a self-hosted, two-stage recommendation service."""
