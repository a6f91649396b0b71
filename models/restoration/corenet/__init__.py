"""CoreNet: a small network that corrects the kriged grid.

Its 2 x 2 filters take turns to look down-right and up-left, one block of the grid at a time.

The first filters sum to zero and the only bias is proportional to the frame's noise. So an even field
stays even, darkness stays dark, and twice the light gives twice the picture.
"""
