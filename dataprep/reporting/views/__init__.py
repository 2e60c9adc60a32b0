"""Figures laid out for a terminal or a page."""
