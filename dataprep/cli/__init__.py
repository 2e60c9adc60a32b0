"""The Typer commands, which hold no logic of their own."""
