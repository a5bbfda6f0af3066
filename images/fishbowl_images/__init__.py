"""The Dockerfiles and locked requirements that the images are built from."""
