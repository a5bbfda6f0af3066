"""What runs inside a sandbox: the agent loop, the check and the relay. The host believes nothing that it says."""
