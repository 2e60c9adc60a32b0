"""Statistics over the ledger, and their terminal and HTML views."""
