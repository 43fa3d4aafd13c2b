"""Tables of vectors: their files and their queries."""
