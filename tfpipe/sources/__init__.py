"""Streams yield records in a known order. Sources can also count them, and fetch them by number."""
