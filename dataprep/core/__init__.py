"""What passes between the stages, and what several of them need."""
