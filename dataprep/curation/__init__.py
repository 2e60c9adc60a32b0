"""Steps between reading and tokenizing: Rows in, Rows out, with a reason for each change."""
