"""Maximum inner product search with FAISS."""
