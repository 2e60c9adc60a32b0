"""The prepared folder: shards, ledger and manifest."""
