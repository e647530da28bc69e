"""Ends holds: `moves` sorts them, `batches` claims and settles one call's worth, `loop` makes the calls.

`strikes` sets aside a contact whose completion always fails.
"""
