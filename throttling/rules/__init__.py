"""The gate's decisions, free of database, clock and network.

Arrival, release, watch-only mode, the forecast and the back-test all judge through `GateStatus`.
"""
