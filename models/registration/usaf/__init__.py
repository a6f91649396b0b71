"""Finding a 1951 USAF target in a picture, and reading its bars."""
