"""Each benchmark takes turns between fishbowl and what it is compared with, and prints the ratio with its spread."""
