"""One reader for each input format: bytes to records."""
