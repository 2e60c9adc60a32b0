"""The options: flags, keywords, TOML keys and what the manifest stores of them."""
