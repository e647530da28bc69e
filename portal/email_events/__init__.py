"""HubSpot's email events and subscription timeline, for any feature that follows them."""
