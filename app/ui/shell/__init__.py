"""What surrounds the pages: rail, menus, status strip and notices."""
