"""Servers and drivers that tests share."""
