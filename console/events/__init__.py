"""HubSpot's app webhooks: stored before they are acknowledged, then handed to the features."""
