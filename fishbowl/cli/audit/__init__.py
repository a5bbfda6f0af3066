"""What the `audit` commands take and print: filter `options`, the `summary`, a request's `details`, and a `chain`."""
