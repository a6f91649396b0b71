"""Training a network on a rig's own pairs. `recipe.train_model` is the way in."""
