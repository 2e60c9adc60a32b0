"""The SQL of --where, which judges whole rows and also the messages of an export."""
