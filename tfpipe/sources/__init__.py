"""Streams yield records in a known order. Sources can also count them, and fetch them by number."""

from tfpipe.gpus import leave_gpus_to_the_backend

leave_gpus_to_the_backend()
