"""The gate as Django's tutorial would build it: default middleware, the ORM, and a counter in Redis."""
