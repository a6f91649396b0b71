"""Where one image lies on another, and how sharp and well resolved it is."""
