"""Messages to ids and labels."""
