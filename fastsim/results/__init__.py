"""A sweep's tables, and the folder or the memory that holds them."""
