"""Data that a release stored opens whole in today's code, and goes on working.

Each release has a folder of data, with the script that made it. The tests keep to what users see: commands,
endpoints, pages and the sandbox's logs. A failure here usually calls for a migration, never for new data.
"""
