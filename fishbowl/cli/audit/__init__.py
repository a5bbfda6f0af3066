"""What the `audit` commands take and print: their filter `options`, the `summary`, and one request's `details`."""
