"""What a rig's bundle arm adds to a picture, as measured from pairs, and how it is undone."""
