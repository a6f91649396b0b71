"""Starting, closing, finding, correcting and erasing cases."""
