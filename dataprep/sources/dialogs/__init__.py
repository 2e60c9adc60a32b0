"""Exports of one message a row, such as a help desk's, as dialogs."""
