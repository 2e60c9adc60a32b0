"""The Typer commands, which leave the work to api/."""
