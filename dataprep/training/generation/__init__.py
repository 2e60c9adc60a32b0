"""What a trained model needs in order to answer and stop: its tokenizer and stop tokens."""
