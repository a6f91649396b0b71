"""What surrounds the pages: rail, menus and status strip."""
