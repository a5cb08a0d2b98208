"""Question answering, as Jack the Reader lays it out."""
