"""Records to messages: which columns hold a conversation, and how they spell it."""
