"""Reading what the gateways recorded."""
