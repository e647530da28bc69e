"""The usual ways to do the same work. They import nothing from the product."""
