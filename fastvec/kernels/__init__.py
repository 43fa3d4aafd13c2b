"""All compiled code. Arrays go in, the caller allocates, and nothing checks bounds."""
