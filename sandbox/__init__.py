"""Stand-ins for HubSpot, Slack, enrichment vendors and paged sources.

They follow each service's documentation and import nothing from the product, so they cannot
inherit its mistakes. Where the documentation is silent, a setting offers each possibility.
"""

from sandbox.server import Sandbox

__all__ = ["Sandbox"]
