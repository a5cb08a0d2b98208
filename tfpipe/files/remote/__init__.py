"""Files in a bucket or on a server, through fsspec."""
