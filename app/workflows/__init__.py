"""What the window and the commands both do, with no Qt."""
