"""Lays out a Report as headings, paragraphs and tables."""
