"""What every layer needs of the world outside: the terminal, processes, files and the Hub."""
