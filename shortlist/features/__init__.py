"""Every feature, defined once for training and serving."""
