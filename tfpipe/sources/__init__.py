"""Files as records: a file for each format, and the graph readers over them."""
