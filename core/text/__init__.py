"""Reading and writing addresses, numbers, rates and times."""
