"""Sandboxes, and every call to Docker."""
