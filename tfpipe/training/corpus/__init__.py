"""Folders of data with their splits and vocabulary."""
