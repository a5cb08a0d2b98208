"""The folder that training writes, and later commands read."""
