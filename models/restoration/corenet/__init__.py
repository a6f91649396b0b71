"""CoreNet: a small network that corrects the kriged grid.

It has two parts. The geometry part reads how far each grid point is from a core, once for each
calibration, and yields a gate for every feature of the body. The body runs on each frame.

The body's first filters sum to zero and its only bias is proportional to the frame's noise. So an even
field stays even, darkness stays dark, and twice the light gives twice the picture, whatever the weights.
"""
